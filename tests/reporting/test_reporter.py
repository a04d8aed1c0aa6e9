"""What a workload's report says, from a real process that runs `run_workload`."""

import json
import logging
import os
import subprocess
import sys

from cil_runtime.api.errors import Reason
from cil_runtime.messages.job import DatasetJob
from cil_runtime.messages.report import read_report
from cil_runtime.reporting.channels import FolderChannel
from cil_runtime.reporting.logs import configure_logging, parse_log_record
from cil_runtime.reporting.reporter import Reporter

SPEC = {"simulator": {"name": "toy"}, "tasks": ["t"], "scenesPerTask": 1, "storage": {"uri": "x"}}
PROGRAM = """
import os, signal, sys, time
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.messages.job import DatasetJob
from cil_runtime.api.results import DatasetResult
from cil_runtime.reporting.reporter import run_workload

def work(job, reporter):
    reporter.count({"writer_scenes": 2})
    %s

sys.exit(run_workload(DatasetJob, work))
"""


def start(folder, statement, attempt=1, spec=SPEC):
    job = {"name": "d", "attempt": attempt, "report": {"folder": str(folder)}, "spec": spec}
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM % statement], env=os.environ | {"CIL_JOB": json.dumps(job)}
    )


def finish(folder, statement, attempt=1, **options):
    code = start(folder, statement, attempt, **options).wait()
    return code, read_report(FolderChannel(folder).read(), attempt)


def test_counters_carry_over_a_failed_attempt(tmp_path):
    code, first = finish(tmp_path, "raise CilError(Reason.ACCESS_DENIED, 'no ' * 5000)")
    assert (code, first.finished, first.error.reason) == (1, False, Reason.ACCESS_DENIED)
    code, second = finish(tmp_path, "return DatasetResult(scenes=3)", attempt=2)
    assert (code, second.finished, second.error, second.dataset.scenes) == (0, True, None, 3)
    assert (first.counters["writer_scenes"], second.counters["writer_scenes"]) == (2, 4)


def test_a_bug_is_reported_as_retryable(tmp_path):
    error = finish(tmp_path, "1 / 0")[1].error
    assert (error.reason.retryable, error.message) == (True, "ZeroDivisionError: division by zero")


def test_a_spec_from_a_newer_operator_is_named(tmp_path):
    error = finish(tmp_path, "pass", spec=SPEC | {"novelty": 1})[1].error
    assert error.reason is Reason.INVALID_SETTINGS
    assert "spec.novelty" in error.message


def test_a_heartbeat_is_not_progress():
    reporter = Reporter()
    reporter.progress("generating", 1, 10)
    before = reporter.report()
    reporter.progress("generating", 1, 10)
    assert reporter.report().progressed_at == before.progressed_at
    reporter.progress("generating", 2, 10)
    assert reporter.report().progressed_at > before.progressed_at


def test_a_json_line_names_its_resource_and_attempt(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    configure_logging(as_json=True, resource=f"{DatasetJob.kind}/d", attempt=2)
    logging.getLogger("cil_runtime.x").info('two\n"lines"')
    line = json.loads(printed := capsys.readouterr().err)
    assert (line["resource"], line["attempt"]) == ("CILDataset/d", 2)
    assert line["message"] == 'two\n"lines"'
    assert parse_log_record(printed).as_text().endswith(' CILDataset/d attempt 2: two\n"lines"')
    for other in ("12:00:00 CILDataset/d attempt 2: an imitation", '{"message": "hello"}', "3"):
        assert parse_log_record(other) is None
