"""A stored policy: what it does when loaded, and what it refuses."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.formats.provenance import Provenance
from cil_runtime.model import load_policy, save_policy
from cil_runtime.spaces import ActionSpec, Observation
from cil_runtime.storage import open_store
from tests.harness.networks import toy, toy_policy

FROZEN = Path(__file__).parent.parent / "fixtures/policy-v1"


def play(policy, rng=None):
    simulator = toy()
    observation, state, actions = simulator.reset("sort-objects", 3), policy.initial_state(), []
    for _ in range(4):
        action, state = policy.act("sort-objects", observation, state, rng)
        actions.append([action.kind, action.duration, *action.coordinates.tolist()])
        observation = simulator.step(action).observation
    return actions


@pytest.fixture
def policy():
    return toy_policy(provenance=Provenance(step=7), quantiles=3, layers=2)


@pytest.fixture
def folder(policy, tmp_path):
    save_policy(policy, open_store(str(tmp_path / "run")))
    return tmp_path / "run/policy"


def test_the_policy_folder_alone_gives_the_same_actions(policy, folder, tmp_path):
    shutil.copytree(folder, tmp_path / "elsewhere")
    for location in (folder.parent, tmp_path / "elsewhere"):
        loaded = load_policy(str(location))
        assert play(loaded) == play(policy)
        assert (loaded.weights_digest, loaded.provenance.step) == (policy.weights_digest, 7)


def test_the_digest_follows_the_weights():
    first, again, other = (toy_policy(seed).weights_digest for seed in (0, 0, 1))
    assert first == again != other


def test_sampled_actions_are_seeded_and_valid(policy):
    kinds = policy.config.action_spec.kinds
    first, again, other = (play(policy, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert first == again != other
    for kind, _, *coordinates in first + other:
        assert max(map(abs, coordinates)) <= 1
        assert not any(coordinates[len(kinds[kind].coordinates) :])


def test_another_schema_action_spec_or_task_is_refused(policy):
    schema, spec = toy().schema, toy().action_spec
    policy.check(schema, spec, ["sort-objects"])
    for arguments, named in (
        ((schema.model_copy(update={"max_bodies": 99}), spec), "maxBodies.*99"),
        ((schema, ActionSpec(kinds=spec.kinds, durations=(77,))), "durations.*77"),
        ((schema, spec, ["juggle"]), "'juggle'; it knows push-to-goal"),
    ):
        with pytest.raises(CilError, match=named) as refusal:
            policy.check(*arguments)
        assert refusal.value.reason == Reason.SCHEMA_MISMATCH


def test_a_flipped_byte_names_the_file(folder):
    weights = bytearray((folder / "weights.safetensors").read_bytes())
    weights[-1] ^= 1
    (folder / "weights.safetensors").write_bytes(weights)
    with pytest.raises(CilError, match=r"weights\.safetensors") as refusal:
        load_policy(str(folder))
    assert refusal.value.reason == Reason.DAMAGED_DATA


@pytest.mark.parametrize(
    "edit",
    [
        lambda config: config["tasks"].reverse(),
        lambda config: config["normalisation"]["features"]["mean"].pop(),
        lambda config: config["observationSchema"]["features"].reverse(),
        lambda config: config["settings"].update(beta="alphaBeta"),
    ],
)
def test_a_manifest_that_would_change_the_actions_is_damaged(folder, edit):
    manifest = json.loads((folder / "policy.json").read_text())
    edit(manifest["config"])
    (folder / "policy.json").write_text(json.dumps(manifest))
    with pytest.raises(CilError, match=r"policy\.json is damaged"):
        load_policy(str(folder))


def test_a_newer_format_is_refused(folder):
    manifest = json.loads((folder / "policy.json").read_text())
    (folder / "policy.json").write_text(json.dumps(manifest | {"formatVersion": 3, "more": 1}))
    with pytest.raises(CilError) as refusal:
        load_policy(str(folder))
    assert refusal.value.reason == Reason.UNSUPPORTED_FORMAT


def test_a_place_without_a_policy_says_so(tmp_path):
    for place in (tmp_path, FROZEN.with_name("dataset-v1")):
        with pytest.raises(CilError, match="no policy at"):
            load_policy(str(place))


def test_the_frozen_policy_still_acts_as_it_did():
    policy = load_policy(str(FROZEN))
    state = policy.initial_state()
    for step in json.loads((FROZEN / "episode.json").read_text()):
        observation = Observation(np.float32(step["features"]), np.float32(step["bodies"]))
        value, quantiles = policy.value("sort-objects", observation, state, trunk_noise=0.1)
        action, state = policy.act("sort-objects", observation, state)
        assert [action.kind, action.duration] == step["choice"]
        np.testing.assert_allclose(action.coordinates, step["coordinates"], atol=1e-4)
        np.testing.assert_allclose([value, *quantiles], step["values"], atol=1e-3)
