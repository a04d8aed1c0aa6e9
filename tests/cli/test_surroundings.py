"""The commands beside an untidy plug-in, on a machine with other things going on."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.cli.test_run import dataset, resource, run, write
from tests.harness.apiserver import eventually
from tests.harness.datasets import make_dataset
from tests.harness.processes import running

# As the installed command, which doesn't put the working directory first on the import path.
CIL = [sys.executable, "-P", "-m", "cil_runtime.cli"]
UNTIDY = {"name": "untidy:Untidy"}
OTHER_LAUNCHER = {
    "RANK": "1",
    "LOCAL_RANK": "1",
    "WORLD_SIZE": "8",
    "TORCHELASTIC_USE_AGENT_STORE": "True",
    "PET_NNODES": "4",
}


def cil(folder, *arguments, env=None):
    return subprocess.run(
        [*CIL, *arguments],
        cwd=folder,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=600,
    )


def furnish(folder):
    shutil.copy(Path(__file__).with_name("untidy.py"), folder)
    for library in ("mujoco", "pyarrow", "torch"):
        (folder / f"{library}.py").write_text("raise RuntimeError('not the library')")


def started(folder):
    return set(map(int, (folder / "started").read_text().split()))


def still_running(pids):
    alive = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                alive.append(pid)
    return alive


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """One `cil run` of a dataset and a two-rank run, with all of the above at once."""
    folder = tmp_path_factory.mktemp("untidy")
    furnish(folder)
    two_ranks = run("a", "a", epochs=1, workers={"replicas": 2}, retries=0)
    write(folder, dataset("a", simulator=UNTIDY, scenesPerTask=2, retries=0), two_ranks)
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        result = cil(folder, "run", "job.yaml", "--json", env=OTHER_LAUNCHER | {"TMPDIR": scratch})
        assert result.returncode == 0, result.stderr
        yield SimpleNamespace(folder=folder, scratch=Path(scratch), result=result)


@pytest.mark.slow
def test_a_run_ignores_another_launcher_and_files_named_as_libraries(finished):
    data, trained = (each["status"] for each in json.loads(finished.result.stdout))
    assert (data["scenes"], trained["evaluation"]["episodes"]) == (2, 2)


@pytest.mark.slow
def test_a_run_leaves_no_process_and_no_temporary_file(finished):
    # Two for the worker and for each rank.
    assert len(started(finished.folder)) >= 6
    eventually(lambda: not still_running(started(finished.folder)), timeout=10)
    # torch makes a folder for its cache of compiled code as it is imported.
    left = [path for path in finished.scratch.iterdir() if "torchinductor" not in path.name]
    assert left == []


@pytest.mark.slow
def test_evaluate_prints_only_its_result_and_ends(finished):
    before = started(finished.folder)
    result = cil(finished.folder, "evaluate", "CILTrainingRun/a", "--json", env=OTHER_LAUNCHER)
    assert (result.returncode, json.loads(result.stdout)["episodes"]) == (0, 2)
    new = started(finished.folder) - before
    assert len(new) == 2
    eventually(lambda: not still_running(new), timeout=10)


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [0, 1, 2], ids=["generating", "one-rank", "two-ranks"])
def test_a_killed_run_leaves_no_process(tmp_path, ranks):
    furnish(tmp_path)
    data = dataset("a", simulator=UNTIDY, scenesPerTask=2 if ranks else 100_000)
    validation = {"checks": 100, "episodesPerTask": 1}
    endless = run("a", "a", epochs=1000, validation=validation, workers={"replicas": ranks or 1})
    write(tmp_path, data, endless)
    with subprocess.Popen([*CIL, "run", "job.yaml"], cwd=tmp_path) as command:
        try:
            eventually((tmp_path / "started").exists, timeout=120)
            eventually(lambda: len(started(tmp_path)) >= 2 + 2 * ranks, timeout=120)
            family = psutil.Process(command.pid).children(recursive=True)
            sockets = [each for process in running(family) for each in process.net_connections()]
        finally:
            command.kill()
    assert {each.laddr.ip for each in sockets} <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    eventually(lambda: not running(family), timeout=60)
    assert (tmp_path / "CILTrainingRun/a/checkpoints").exists() == bool(ranks)


def test_whatever_a_plug_in_prints_goes_to_standard_error(tmp_path):
    furnish(tmp_path)
    write(tmp_path, dataset("a", simulator=UNTIDY))
    result = cil(tmp_path, "validate", "job.yaml", "--json")
    assert json.loads(result.stdout)[0]["kind"] == "CILDataset"
    for source in ("Python", "C", "a child", "an exit handler"):
        assert f"from {source}\n" in result.stderr


def test_a_shells_own_child_is_left_alone(tmp_path):
    script = 'sleep 60 >/dev/null & echo $!; exec "$@" --version'
    printed = subprocess.check_output(["sh", "-c", script, "sh", *CIL], text=True)
    pid = int(printed.split()[0])
    assert still_running([pid])
    psutil.Process(pid).kill()


@pytest.mark.slow
def test_a_killed_rank_is_named_with_its_signal(tmp_path, pytestconfig):
    make_dataset(tmp_path / "data", simulator={"name": "tests.simulators.faulty:KillsRankOne"})
    settings = {"epochs": 1, "workers": {"replicas": 2}, "retries": 0}
    write(tmp_path, resource("CILTrainingRun", "a", datasets=[{"uri": "data"}], **settings))
    result = cil(tmp_path, "run", "job.yaml", env={"PYTHONPATH": str(pytestconfig.rootpath)})
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].endswith(
        "a rank was killed by SIGKILL (most likely the machine ran out of memory)"
    )


def test_check_simulator_shows_the_plug_ins_traceback_once(pytestconfig):
    tasks = ["--task=remember-goal", "--task=push-to-goal"]
    name = "tests.simulators.faulty:PassesReadOnlyArray"
    result = cil(pytestconfig.rootpath, "check-simulator", name, *tasks)
    assert (result.returncode, result.stdout.count("FAILED")) == (1, 2)
    assert result.stderr.count("Traceback") == result.stderr.count('File "') == 1
    assert 'faulty.py", line' in result.stderr
    assert "mj_getState(): incompatible function arguments" in result.stderr
    assert len(result.stdout + result.stderr) < 2000
