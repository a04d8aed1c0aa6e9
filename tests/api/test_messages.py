"""The job and the report, which pass between the operator and a workload."""

import base64
import json
import random
import subprocess
import sys

import pytest

from cil_runtime import __version__
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.api.resources import CILDataset, CILTrainingRun, Key
from cil_runtime.api.workload import PodSettings
from cil_runtime.messages.job import DatasetJob, ReportTarget, TrainingJob, build_job
from cil_runtime.messages.report import Failure, read_report
from cil_runtime.reporting.reporter import Reporter
from tests.harness.control_plane import dataset, large_dataset


def test_a_job_resolves_references_and_survives_the_kubelet(monkeypatch):
    run = CILTrainingRun.model_validate(
        {
            "metadata": {"name": "run"},
            "spec": {
                "datasets": [{"name": "data"}, {"uri": "/$(HOME)/$$"}],
                "initFrom": {"trainingRun": "earlier"},
                "storage": {"uri": "s3://lab/run"},
                "pod": {"env": [{"name": "TOKEN", "value": "hunter2"}]},
            },
        }
    )
    stored_at = {
        Key("CILDataset", "data"): Location(uri="s3://lab/data"),
        Key("CILTrainingRun", "earlier"): Location(uri="s3://lab/earlier"),
    }
    ((name, value),) = build_job(run, stored_at, 2, ReportTarget(), owner="u").to_env().items()
    assert "$" not in value
    assert "hunter2" not in value
    monkeypatch.setenv(name, value)
    job = TrainingJob.from_env()
    assert [place.uri for place in job.datasets] == ["s3://lab/data", "/$(HOME)/$$"]
    assert job.init_from.uri == "s3://lab/earlier"


def test_a_job_from_another_release_names_the_field_and_the_images_version(monkeypatch):
    job = json.loads(job_of(dataset()).to_env()["CIL_JOB"])
    job["spec"]["unheardOf"] = 1
    monkeypatch.setenv("CIL_JOB", json.dumps(job))
    with pytest.raises(CilError, match=rf"spec\.unheardOf.*image has cil {__version__}"):
        DatasetJob.from_env()


def job_of(manifest):
    return build_job(CILDataset.model_validate(manifest), {}, 1, ReportTarget(), owner="u")


def as_a_program_reads_it(job):
    program = (
        "from cil_runtime.messages.job import *; print(DatasetJob.from_env().model_dump_json())"
    )
    env = {"PYTHONPATH": ":".join(sys.path), **job.to_env()}
    return json.loads(subprocess.check_output([sys.executable, "-c", program], env=env))


def test_a_large_spec_reaches_the_workload():
    job = job_of(large_dataset())
    assert as_a_program_reads_it(job) == job.model_dump(mode="json")


@pytest.mark.parametrize("spare", [0, -1, -200_000])
def test_a_job_stays_in_one_variable_for_as_long_as_linux_allows(spare):
    def padded(length):
        noise = random.Random(0).randbytes(length)
        options = {"text": base64.b64encode(noise).decode()[:length]}
        return job_of(dataset(simulator={"name": "mine:Mine", "options": options}))

    room = 128 * 1024 - len("CIL_JOB=\0") - len(padded(0).to_env()["CIL_JOB"])
    job = padded(room - spare)
    assert (len(job.to_env()) == 1) == (spare >= 0)
    assert as_a_program_reads_it(job) == job.model_dump(mode="json")


def report(attempt=1, reason=None, **changes):
    error = reason and Failure(reason=reason, message="why")
    return json.dumps(Reporter(attempt).report(error=error).to_json() | changes)


@pytest.mark.parametrize(
    "text",
    [
        "not JSON",
        "[" * 100_000,
        report(attempt=2),
        report(version=2),
        report(counters={"writer_scenes": -1}),
        report(gauges={"training_loss": float("nan")}),
        report(padding="x" * 700_000),
    ],
    ids=["malformed", "deep", "stale", "newer", "negative", "nan", "oversized"],
)
def test_an_unsound_report_counts_as_none(text):
    assert read_report({"report": text}, attempt=1) is None


def test_unknown_names_are_dropped():
    text = report(counters={"writer_scenes": 3, "made_up": 1}, fromTheFuture=True)
    assert read_report({"report": text}, attempt=1).counters == {"writer_scenes": 3}


@pytest.mark.parametrize(
    ("leader", "peer", "cause"),
    [
        (None, Reason.ACCESS_DENIED, Reason.ACCESS_DENIED),
        (Reason.UNEXPECTED_ERROR, Reason.DAMAGED_DATA, Reason.DAMAGED_DATA),
        (Reason.INTERRUPTED, Reason.DAMAGED_DATA, Reason.DAMAGED_DATA),
        (Reason.NON_FINITE_LOSS, Reason.UNEXPECTED_ERROR, Reason.NON_FINITE_LOSS),
        (Reason.INTERRUPTED, Reason.UNEXPECTED_ERROR, Reason.UNEXPECTED_ERROR),
    ],
)
def test_the_rank_that_knows_the_cause_is_believed(leader, peer, cause):
    data = {"report": report(reason=leader), "peer": report(reason=peer)}
    assert read_report(data, attempt=1).error.reason is cause


@pytest.mark.parametrize(
    ("uri", "persists"),
    [
        ("s3://lab/x", True),
        ("/data", True),
        ("file:///data/x", True),
        ("/data/scratch/x", False),
        ("/data/../tmp", False),
        ("/database", False),
        ("data/x", False),
    ],
)
def test_only_a_persistent_volume_outlives_the_pod(uri, persists):
    pod = PodSettings(
        volumes=[{"name": "kept", "persistentVolumeClaim": {}}, {"name": "lost", "emptyDir": {}}],
        volume_mounts=[
            {"name": "kept", "mountPath": "/data/"},
            {"name": "lost", "mountPath": "/data/scratch"},
        ],
    )
    assert pod.persists(Location(uri=uri)) is persists
