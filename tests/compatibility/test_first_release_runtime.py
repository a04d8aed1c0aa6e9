"""Today's operator with the first release's runtime image, as when a user has pinned theirs."""

import pytest

from cil_runtime.api.resources import KINDS
from cil_runtime.messages.job import ReportTarget, build_job
from cil_runtime.messages.report import read_report
from cil_runtime.model import load_policy
from cil_runtime.reporting.channels import FolderChannel
from tests.harness.first_release import FirstRelease

pytestmark = pytest.mark.slow


def as_the_api_server_stores_it(kind, **spec):
    """With every default spelt out."""
    written = KINDS[kind](metadata={"name": "old"}, spec=spec)
    return KINDS[kind].model_validate(written.to_json())


def test_jobs_that_use_no_new_field_run_on_it(tmp_path):
    release = FirstRelease(tmp_path)
    dataset = as_the_api_server_stores_it(
        "CILDataset",
        simulator={"name": "toy"},
        tasks=["push-to-goal"],
        scenesPerTask=3,
        workers={"replicas": 1},
        storage={"uri": str(tmp_path / "data")},
    )
    run = as_the_api_server_stores_it(
        "CILTrainingRun",
        datasets=[{"name": "old"}],
        epochs=1,
        evaluation={"episodesPerTask": 1},
        storage={"uri": str(tmp_path / "run")},
    )
    for resource, workload in ((dataset, "generation"), (run, "training")):
        (folder := tmp_path / workload).mkdir()
        target = ReportTarget(folder=str(folder))
        job = build_job(resource, {dataset.key: dataset.spec.storage}, 1, target, owner="uid")
        release.python("-m", f"cil_runtime.{workload}", env=job.to_env())
        report = read_report(FolderChannel(folder).read(), attempt=1)
        assert report.finished, report.error
    assert load_policy(str(tmp_path / "run")).weights_digest == report.training.weights_digest
