"""A plug-in network is asked about its options before any work, and about its code on loading."""

import json

import numpy as np
import pytest
import torch

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.resources import CILLoop, CILTrainingRun
from cil_runtime.cli.manifests.reading import check_resource
from cil_runtime.model import ActionBatch, load_policy
from tests.harness.command import cil
from tests.harness.control_plane import training_run
from tests.harness.datasets import make_dataset
from tests.harness.loops import loop
from tests.harness.plugin_networks import Everything, Plain
from tests.harness.recordings import PENDULUM
from tests.harness.training import train_here, training_job

PLAIN = {"name": "tests.harness.plugin_networks:Plain"}
act = Plain.act


class Keywords(Plain):
    def __init__(self, schema, action_spec, tasks, options):
        super().__init__(schema, action_spec, tasks, {})
        self.configure(schema, **options)

    def configure(self, schema, feature="x"):
        self.column = schema.features.index(feature)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("data"), **PENDULUM).store.uri


@pytest.fixture
def trained(data, tmp_path):
    def train(model=PLAIN):
        train_here(training_job(tmp_path, data, model=model, steps=2))
        return tmp_path

    return train


def edit(monkeypatch, change):
    def edited(network, seen, state, rngs):
        chosen, state = act(network, seen, state, rngs)
        return ActionBatch(chosen.kind, chosen.duration, change(chosen.coordinates)), state

    monkeypatch.setattr(Plain, "act", edited)


@pytest.mark.parametrize("change", [torch.neg, lambda values: 0.9 * values])
def test_an_edited_network_is_refused_unless_that_is_meant(trained, monkeypatch, change):
    run = trained()
    edit(monkeypatch, change)
    with pytest.raises(CilError, match="the network's code has changed") as refusal:
        load_policy(run)
    assert refusal.value.reason is Reason.NOT_REPRODUCIBLE
    manifest = json.loads((run / "policy/policy.json").read_text())
    del manifest["probe"]
    (run / "policy/policy.json").write_text(json.dumps(manifest))
    assert load_policy(run).weights_digest == manifest["weightsDigest"]


def test_an_edited_encoder_is_refused(trained, monkeypatch):
    run = trained({"hidden": 8, "encoder": {"name": "tests.harness.plugin_networks:Everything"}})
    forward = Everything.forward
    monkeypatch.setattr(Everything, "forward", lambda *given: -30 * forward(*given))
    with pytest.raises(CilError, match="the network's code has changed"):
        load_policy(run)


def test_rounding_is_no_edit_even_where_a_network_magnifies_it(trained, monkeypatch):
    def chaos(values):
        return torch.cat([values[:2], torch.sin(1e5 * values[2:])])

    edit(monkeypatch, chaos)
    run = trained()
    edit(monkeypatch, lambda values: chaos(values + 1e-6))
    assert sum(map(bool, load_policy(run).manifest.probe)) == 6


def test_a_network_that_never_repeats_itself_still_loads(trained, monkeypatch):
    rng = np.random.default_rng(0)
    edit(monkeypatch, lambda values: values + rng.normal())
    assert load_policy(trained()).manifest.probe is None


@pytest.mark.slow
def test_another_kind_of_cpu_loads_it(trained, monkeypatch):
    run = trained()
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "default")
    result = cil("verify", run)
    assert (result.returncode, "the policy" in result.stdout) == (0, True), result.stderr


@pytest.mark.parametrize(
    ("name", "sound", "problem"),
    [
        ("mlp", {"hidden": 32}, "spec.model.options.width: unknown option"),
        (f"{__name__}:Keywords", {"feature": "hand_x"}, "unexpected keyword argument 'width'"),
    ],
)
def test_an_unknown_option_is_refused_before_any_work(name, sound, problem):
    for kind, written in (
        (CILTrainingRun, lambda model: training_run(model=model)),
        (CILLoop, lambda model: loop(training={"model": model})),
    ):
        check_resource(kind.model_validate(written({"name": name, "options": sound})))
        with pytest.raises(CilError, match=problem):
            check_resource(kind.model_validate(written({"name": name, "options": {"width": 32}})))
