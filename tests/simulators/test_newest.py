"""cil beside the newest simulators, in Pythons where .ci/install-tools had pip resolve both."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml

from cil_runtime.datasets import open_dataset
from tests.harness.apiserver import REPOSITORY

WARP = REPOSITORY / "examples/mujoco-warp"
ROBOSUITE, MUJOCO = "newest-robosuite-python", "newest-mujoco-python"
HEAD = {"apiVersion": "cil.dev/v1alpha1", "metadata": {"name": "new"}}


def run(python, folder, *arguments):
    """With this clone's cil, and not the copy that pip installed."""
    path = os.pathsep.join(filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")]))
    result = subprocess.run(
        [python, *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def cil_run(python, folder, *manifests):
    (folder / "job.yaml").write_text(yaml.dump_all(manifests))
    printed = run(python, folder, "-m", "cil_runtime.cli", "run", "job.yaml", "--json")
    return [each["status"] for each in json.loads(printed)]


IN_PLAIN_LIFT = """
import numpy as np, robosuite
from cil_runtime import load_policy

env = robosuite.make("Lift", robots="Panda", has_offscreen_renderer=False, use_camera_obs=False)
agent = load_policy("out").agent("Lift")
action = agent.act(env.reset())
assert action.shape == (7,) and np.abs(action).max() <= 1
assert not np.array_equal(agent.act(env.step(action)[0]), action)
print(robosuite.__version__)
"""


@pytest.mark.peers
def test_a_default_loop_on_the_newest_robosuite_gives_an_agent_for_its_plain_lift(tmp_path):
    simulator = {"name": "robosuite", "options": {"hard_reset": False, "horizon": 10}}
    spec = {
        "dataset": {"simulator": simulator, "tasks": ["Lift"], "workers": {"replicas": 1}},
        "training": {"evaluation": {"episodesPerTask": 2}},
        "stopAt": {"simulatorSteps": 1000},
        "storage": {"uri": "out"},
    }
    [status] = cil_run(ROBOSUITE, tmp_path, HEAD | {"kind": "CILLoop", "spec": spec})
    assert status["phase"] == "Succeeded"
    assert run(ROBOSUITE, tmp_path, "-c", IN_PLAIN_LIFT).split()[-1] == "1.5.2"


@pytest.mark.peers
def test_a_dataset_and_a_run_on_the_newest_dm_control_and_mujoco(tmp_path):
    dataset = {
        "simulator": {"name": "gymnasium", "options": {"imports": ["shimmy"]}},
        "tasks": ["dm_control/reacher-easy-v0"],
        "scenesPerTask": 2,
        "maxFramesPerScene": 4,
        "workers": {"replicas": 1},
        "storage": {"uri": "data"},
    }
    training = {"datasets": [{"name": "new"}], "steps": 4, "storage": {"uri": "run"}}
    training["evaluation"] = {"episodesPerTask": 1, "maxSteps": 4}
    training["validation"] = {"episodesPerTask": 1, "checks": 1}
    statuses = cil_run(
        MUJOCO,
        tmp_path,
        HEAD | {"kind": "CILDataset", "spec": dataset},
        HEAD | {"kind": "CILTrainingRun", "spec": training},
    )
    assert [each["phase"] for each in statuses] == ["Succeeded"] * 2
    run(MUJOCO, tmp_path, "-m", "cil_runtime.cli", "verify", "data", "--replay", "4")
    assert "mujoco 4." in open_dataset(str(tmp_path / "data")).manifest.identity.simulator_version


@pytest.mark.parametrize(
    "device",
    [pytest.param("cpu", marks=pytest.mark.peers), pytest.param("cuda", marks=pytest.mark.gpu)],
)
def test_the_example_on_mujoco_warp_steps_as_mujoco_does_and_learns(device, tmp_path):
    # A machine with a GPU has its own build of torch, and MuJoCo Warp must be beside that.
    python = MUJOCO if device == "cpu" else sys.executable
    shutil.copytree(WARP, tmp_path, dirs_exist_ok=True)
    gap = run(python, tmp_path, "-c", AGAINST_MUJOCO, device).splitlines()[-1]
    assert float(gap) < 1e-4
    loop = yaml.safe_load((WARP / "cartpole.yaml").read_text())
    loop["spec"]["dataset"]["simulator"]["options"]["device"] = device
    loop["spec"]["stopAt"]["simulatorSteps"] = 15_000
    [status] = cil_run(python, tmp_path, loop)
    # Doing nothing scores about 20, and the most is 100.
    assert status["history"][-1]["validation"]["meanReturn"] > 70


AGAINST_MUJOCO = """
import sys, mujoco, numpy as np
from cil_runtime.simulators.batch import open_batch
from cil_runtime.spaces import Actions
from warp_cartpole import Cartpole

batch, zeros = open_batch(Cartpole({"device": sys.argv[1]})), np.zeros(300, int)
states, _ = batch.reset("balance", range(300))
pushes = np.linspace(-1, 1, 300, dtype=np.float32)[:, None]
after, _ = batch.step(states, Actions(zeros, zeros, pushes))
model, gaps = mujoco.MjModel.from_xml_path("cartpole.xml"), []
for start, push, end in zip(states.data, pushes, after.data):
    data = mujoco.MjData(model)
    data.qpos, data.qvel, data.ctrl = start[:2], start[2:], push
    mujoco.mj_step(model, data, 2)
    gaps.append(np.abs(np.concatenate([data.qpos, data.qvel]) - end).max())
print(max(gaps))
"""
