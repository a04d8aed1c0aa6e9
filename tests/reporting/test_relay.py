"""What leaves a pod: its log, its last words and its report's error."""

import json
import os
import subprocess
import sys

import pytest

from cil_runtime.messages.report import read_report
from cil_runtime.reporting.channels import FolderChannel
from cil_runtime.reporting.credentials import Credentials
from tests.harness.control_plane import training_run

# A pod's two files and its API server are replaced by files in the working directory.
PROGRAM = """
import ctypes, os, pathlib, sys
from cil_runtime.messages.job import TrainingJob
from cil_runtime.reporting import channels, relay, reporter

relay.TERMINATION_LOG = pathlib.Path("last-words")
reporter.open_channel = lambda job: channels.FolderChannel(pathlib.Path())

def my_plugin(job, _):
    os.write(1, b"using swordfish and hunter2\\n")
    %s

sys.exit(reporter.run_workload(TrainingJob, my_plugin))
"""


@pytest.mark.parametrize(
    ("death", "code", "said"),
    [
        ("ctypes.string_at(0)", 139, ["Rank 1 was killed by SIGSEGV", "in my_plugin"]),
        ("os.kill(os.getpid(), 9)", 137, ["Rank 1 was killed by SIGKILL", "using [hidden]"]),
        ("os._exit(3)", 3, ["Rank 1 ended with exit code 3", "using [hidden] and [hidden]"]),
        ("raise KeyError('swordfish')", 1, ["KeyError: '[hidden]'"]),
    ],
)
def test_a_death_is_explained_and_no_credential_gets_out(tmp_path, death, code, said):
    (tmp_path / "last-words").touch()
    job = {"name": "a", "report": {"configMap": "a"}, "hidden": ["LOGIN"]}
    job |= {"spec": training_run()["spec"], "datasets": []}
    env = {"CIL_JOB": json.dumps(job), "LOCAL_RANK": "0", "RANK": "1", "LOGIN": "swordfish"}
    env["CIL_SECRET_0123_ANYTHING"] = "hunter2"
    command = [sys.executable, "-c", PROGRAM % death]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True
    )

    words = (tmp_path / "last-words").read_text()
    report = read_report(FolderChannel(tmp_path).read(), 1)
    assert done.returncode == code
    assert all(text in words for text in said), words
    assert (report is not None) == (code == 1)
    assert "using [hidden] and [hidden]" in done.stderr
    for secret in ("swordfish", "hunter2"):
        assert secret not in f"{done.stdout} {done.stderr} {words} {report}"


def test_a_mounted_secret_is_hidden_line_by_line_and_as_logs_and_urls_spell_it(tmp_path):
    (tmp_path / "keys").write_text("[default]\naws_secret_access_key = a/b+c\n")
    (tmp_path / "login").write_text('p"ss\n')
    (tmp_path / "flag").write_text("1\nfalse")
    text = Credentials([str(tmp_path)]).hide(r'1 false a/b+c a%2Fb%2Bc "p\"ss"')
    assert text == '1 false [hidden] [hidden] "[hidden]"'
