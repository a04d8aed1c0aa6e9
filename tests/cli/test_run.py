"""`cil run` from the outside: real workers, real ranks, the toy simulator."""

import json
import os
import signal
import subprocess
import urllib.error
import urllib.request
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from tests.harness.apiserver import eventually, free_port
from tests.harness.command import CIL, cil, cil_json
from tests.harness.datasets import make_dataset
from tests.harness.training_simulators import Stuck, named

pytestmark = pytest.mark.slow


def resource(kind, name, **spec):
    spec.setdefault("storage", {"uri": f"{kind}/{name}"})
    return {
        "apiVersion": "cil.dev/v1alpha1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
    }


def dataset(name, **spec):
    basics = {"simulator": {"name": "toy"}, "tasks": ["push-to-goal"], "scenesPerTask": 8}
    return resource("CILDataset", name, **basics | {"workers": {"replicas": 1}} | spec)


def run(name, *datasets, **spec):
    basics = {"epochs": 2, "evaluation": {"episodesPerTask": 2}}
    return resource(
        "CILTrainingRun", name, datasets=[{"name": d} for d in datasets], **basics | spec
    )


def write(folder, *resources):
    (folder / "job.yaml").write_text(yaml.safe_dump_all(resources))


class Watched:
    """A `cil run` whose metrics can be read and whose descendants can be found."""

    def __init__(self, folder):
        self.port, self.mark = free_port(), uuid.uuid4().hex
        # A shell's `&` starts pytest with SIGINT ignored, which its children would inherit.
        as_in_a_terminal = ("env", "--default-signal=INT")
        self.process = subprocess.Popen(
            [*as_in_a_terminal, *CIL, "run", "job.yaml", "--json", f"--metrics-port={self.port}"],
            cwd=folder,
            env=os.environ | {"TEST_MARK": self.mark},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
        )

    def metric(self, name):
        assert self.process.poll() is None, self.process.communicate()
        with (
            suppress(urllib.error.URLError),
            urllib.request.urlopen(f"http://127.0.0.1:{self.port}/metrics") as page,
        ):
            for line in page.read().decode().splitlines():
                if line.startswith(f"{name}{{") and 'name="a",namespace="default"' in line:
                    return float(line.split()[-1])
        return 0

    def descendants(self):
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if self.mark.encode() in (process / "environ").read_bytes():
                    found.append((process / "cmdline").read_bytes())
        return found

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)
        printed, said = self.process.communicate(timeout=120)
        assert self.process.returncode == 130, said
        assert "The same command resumes" in said
        assert "Traceback" not in said
        eventually(lambda: not self.descendants(), timeout=10)
        return json.loads(printed)


def test_a_chain_in_one_file_is_a_loop_of_two_rounds(tmp_path):
    second = dataset("b", policy={"trainingRun": "a"}, seed=1, pod={"image": "unused"})
    second["spec"]["storage"]["credentialsSecret"] = "unused"
    written = [
        run("b", "a", "b", initFrom={"trainingRun": "a"}),
        second,
        run("a", "a"),
        dataset("a"),
    ]
    write(tmp_path, *written)
    result = cil("run", "job.yaml", "--json", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "ignoring credentialsSecret and spec.pod" in result.stderr
    done = json.loads(result.stdout)
    assert [item["kind"] for item in done] == [item["kind"] for item in written]
    assert {item["status"]["phase"] for item in done} == {"Succeeded"}
    assert done[0]["status"]["evaluation"]["episodes"] == 2
    assert done[1]["status"]["scenes"] == 8

    write(tmp_path, dataset("a", k=4))
    refused = cil("run", "job.yaml", cwd=tmp_path)
    assert refused.returncode == 2
    assert refused.stderr.splitlines()[-1].startswith("error: job.yaml: CILDataset/a: ")
    assert "Traceback" not in refused.stderr


def test_ctrl_c_leaves_nothing_behind_and_the_same_command_resumes(tmp_path):
    storage = {"uri": "data", "scenesPerShard": 20}
    write(
        tmp_path,
        dataset("a", scenesPerTask=600, storage=storage),
        run("a", "a", epochs=8, workers={"replicas": 2}),
    )
    generating = Watched(tmp_path)
    eventually(lambda: generating.metric("cil_writer_scenes_total"), timeout=300)
    assert [item["status"]["phase"] for item in generating.press_ctrl_c()] == ["Failed", "Pending"]

    training = Watched(tmp_path)
    eventually(lambda: training.metric("cil_training_steps_total"), timeout=300)
    data, stopped = (item["status"] for item in training.press_ctrl_c())
    assert data["counters"]["writer_skipped_scenes"] > 0
    assert stopped["conditions"][0]["reason"] == "Interrupted"

    finished = cil_json("run", "job.yaml", cwd=tmp_path)[1]["status"]
    assert 0 < finished["counters"]["training_steps"] < finished["step"]


def test_a_second_ctrl_c_ends_a_rank_that_is_stuck(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    make_dataset(tmp_path / "data", simulator=named(Stuck))
    stuck = resource("CILTrainingRun", "a", datasets=[{"uri": "data"}], epochs=1)
    write(tmp_path, stuck)
    watched = Watched(tmp_path)
    eventually(lambda: watched.metric("cil_training_steps_total"), timeout=300)
    eventually((tmp_path / "stuck").exists)
    os.killpg(watched.process.pid, signal.SIGINT)
    with pytest.raises(subprocess.TimeoutExpired):
        watched.process.wait(1)
    watched.press_ctrl_c()


def test_a_suspended_resource_holds_back_those_that_wait_for_it(tmp_path):
    write(tmp_path, dataset("a", suspend=True), run("a", "a"))
    phases = [item["status"]["phase"] for item in cil_json("run", "job.yaml", cwd=tmp_path)]
    assert phases == ["Suspended", "Pending"]
    assert [path.name for path in tmp_path.iterdir()] == ["job.yaml"]
