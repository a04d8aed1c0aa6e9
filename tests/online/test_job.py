"""`python -m cil_runtime.online`, as a RayJob's driver runs it, but with local workers."""

import os
import subprocess
import sys

import pytest

from cil_runtime.api.resources import CILLoop
from cil_runtime.loops.rounds import identity_of
from cil_runtime.loops.stored import begin_loop
from cil_runtime.messages.job import JobHeader, LoopJob, ReportTarget
from cil_runtime.messages.report import read_report
from cil_runtime.reporting.channels import FolderChannel
from cil_runtime.storage import open_store
from tests.harness.loops import online_loop

pytestmark = pytest.mark.slow


def small_loop(folder):
    stop, storage = {"simulatorSteps": 1000}, {"uri": str(folder / "loop")}
    return CILLoop.model_validate(online_loop(stopAt=stop, storage=storage))


def attempt(loop, folder):
    job = LoopJob.of(loop, JobHeader(name="swing", report=ReportTarget(folder=str(folder))))
    command = [sys.executable, "-m", "cil_runtime.online"]
    subprocess.run(command, env=os.environ | job.to_env(), check=True)
    return read_report(FolderChannel(folder).read(), 1)


def test_the_report_has_what_is_stored(tmp_path):
    loop = small_loop(tmp_path)
    report = attempt(loop, tmp_path)
    stored = begin_loop(open_store(loop.spec.storage), identity_of(loop, online=True)).status()
    assert report.finished
    assert report.loop.evaluation.episodes > 0
    assert (report.loop.history, report.loop.policy_uri) == (stored.history, stored.policy_uri)
    assert report.loop.recipe_version is None


def test_a_loop_that_was_begun_in_stages_is_handed_back(tmp_path):
    loop = small_loop(tmp_path)
    begin_loop(open_store(loop.spec.storage), identity_of(loop))
    assert attempt(loop, tmp_path).loop.to_json() == {"recipeVersion": 1}
