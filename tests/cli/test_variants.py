"""`cil run --set` and `--seeds`."""

import pytest
import yaml

from cil_runtime.api.errors import CilError
from cil_runtime.cli.manifests.reading import read_manifests
from cil_runtime.cli.variants import variants
from tests.harness.apiserver import REPOSITORY
from tests.harness.command import cil_json
from tests.harness.loops import loop


@pytest.fixture
def job(tmp_path):
    dataset = {"simulator": {"name": "toy"}, "tasks": ["push-to-goal"], "scenesPerTask": 2}
    run = {"datasets": [{"uri": "data"}], "steps": 2, "evaluation": {"episodesPerTask": 1}}
    documents = [
        {
            "apiVersion": "cil.dev/v1alpha1",
            "kind": kind,
            "metadata": {"name": name},
            "spec": spec | {"storage": {"uri": name}},
        }
        for kind, name, spec in (("CILDataset", "data", dataset), ("CILTrainingRun", "run", run))
    ]
    (tmp_path / "job.yaml").write_text(yaml.safe_dump_all(documents))
    return str(tmp_path / "job.yaml")


def specs(job, settings, seeds=None):
    return [
        [m.resource.spec for m in own] for own in variants(read_manifests([job]), settings, seeds)
    ]


def test_a_setting_moves_only_what_it_changes_and_what_reads_that(job):
    [[dataset, run]] = specs(job, ["spec.sampler.lanes=2"])
    assert (dataset.storage.uri, run.storage.uri) == ("data", "run-sampler.lanes=2")
    assert run.sampler.lanes == 2

    [[dataset, run]] = specs(job, ["spec.k=4"])
    assert (dataset.k, dataset.storage.uri) == (4, "data-k=4")
    assert (run.datasets[0].uri, run.storage.uri) == ("data-k=4", "run-k=4")


def test_a_dataset_that_reads_a_seeded_run_moves_with_it():
    first, second = specs(str(REPOSITORY / "examples/biased-expert.yaml"), [], seeds=2)
    shared = {spec.storage.uri for spec in first} & {spec.storage.uri for spec in second}
    assert shared == {first[0].storage.uri}


def test_a_loops_own_seeds_are_raised_too(tmp_path):
    (tmp_path / "loop.yaml").write_text(yaml.safe_dump(loop(dataset={"seed": 7})))
    repeats = specs(str(tmp_path / "loop.yaml"), [], seeds=2)
    assert [(spec.seed, spec.dataset["seed"]) for [spec] in repeats] == [(0, 7), (1, 8)]


@pytest.mark.parametrize(
    ("setting", "message"),
    [("k=4", "give spec.path=value"), ("spec.epoch=3", "epochs"), ("spec.k=0", "spec.k")],
)
def test_a_bad_setting_is_named(job, setting, message):
    with pytest.raises(CilError, match=message):
        specs(job, [setting])


@pytest.mark.slow
def test_seeds_give_runs_that_compare_pools(job, tmp_path):
    resources = cil_json("run", job, "--seeds", 2, cwd=tmp_path)
    runs = [each for each in resources if each["kind"] == "CILTrainingRun"]
    assert len({each["status"]["weightsDigest"] for each in runs}) == 2
    [row] = cil_json("compare", "run-seed=0", "run-seed=1", cwd=tmp_path)["rows"]
    assert row["seeds"] == 2
