"""ONNX files under onnxruntime, against the policies that they were made from."""

import json
import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch

from cil_runtime.api.errors import CilError
from cil_runtime.cli.export import export
from cil_runtime.model import ActionBatch, load_policy
from cil_runtime.model.mlp import MLP
from cil_runtime.spaces import Observations
from tests.harness.datasets import make_dataset
from tests.harness.training import train_here, training_job

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
FIRST = ROOT / "tests/fixtures/first-release"
# What the `inference` extra leaves out.
ABSENT = ("ray", "mujoco", "metaworld", "pyarrow", "scipy", "tensorboard", "h5py", "av")


def trained(folder, simulator, tasks, **spec):
    make_dataset(folder / "data", simulator=simulator, tasks=tasks, k=2, max_frames_per_scene=4)
    train_here(training_job(folder / "run", folder / "data", epochs=3, **spec))
    return folder / "run"


def exported(run, folder):
    export(str(run), "onnx", folder / "policy.onnx")
    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    return session, np.zeros((1, session.get_inputs()[-1].shape[1]), np.float32)


@pytest.mark.parametrize(
    ("task", "options", "model"),
    [
        (
            "Pendulum-v1",
            {"stepsPerDecision": 3},
            {"name": "examples.networks.flow_policy:FlowPolicy"},
        ),
        ("CartPole-v1", {}, {"name": "mlp"}),
        ("FetchPush-v4", {"imports": ["gymnasium_robotics"]}, {"hidden": 8, "layers": 2}),
    ],
)
def test_it_acts_as_the_agent_does(task, options, model, tmp_path):
    run = trained(tmp_path, {"name": "gymnasium", "options": options}, [task], model=model)
    (session, state), agent = exported(run, tmp_path), load_policy(run).agent(task)
    env = gymnasium.make(task)
    observation, _ = env.reset(seed=0)
    for _ in range(8 if task == "CartPole-v1" else 20):
        flat = gymnasium.spaces.flatten(env.observation_space, observation)
        [action], state = session.run(None, {"observation": np.float32([flat]), "state": state})
        assert action in env.action_space
        np.testing.assert_allclose(action, agent.act(observation), atol=1e-4)
        observation, *_ = env.step(action)


def test_meta_world_episodes_of_two_tasks_run_side_by_side_and_start_apart(tmp_path):
    policy = load_policy(FIRST / "metaworld-run")
    session, blank = exported(FIRST / "metaworld-run", tmp_path)
    tasks = json.loads(session.get_modelmeta().custom_metadata_map["cil.tasks"])
    assert tasks == ["push-v3", "reach-v3"]
    assert str(ROOT).encode() not in (tmp_path / "policy.onnx").read_bytes()
    agents, state = [policy.agent(task) for task in tasks], blank.repeat(2, 0)
    rng = np.random.default_rng(0)
    for step in range(14):
        if step == 6:
            agents[1].reset()
            state[1] = 0
        seen = rng.normal([0, 0.6, 0.1] * 13, 0.02, (2, 39)).astype(np.float32)
        seen[0, 11:18] = 0
        inputs = {"observation": seen, "task": np.arange(2), "state": state}
        actions, state = session.run(None, inputs)
        wanted = [agent.act(row) for agent, row in zip(agents, seen, strict=True)]
        np.testing.assert_allclose(actions, wanted, atol=1e-4)
        layout = policy.create_translator(tasks[0]).native_layout()
        features = [
            policy.create_translator(tasks[0]).from_native("", row).features for row in seen
        ]
        np.testing.assert_allclose(layout.features(np, seen), features, atol=1e-5)


def test_a_policy_with_bodies_and_no_environment_is_in_the_simulators_terms(tmp_path):
    policy, task = load_policy(FIRST / "toy-run"), "sort-objects"
    session, state = exported(FIRST / "toy-run", tmp_path)
    simulator, memory = policy.create_simulator(task), policy.initial_state()
    observation = simulator.reset(task, 0)
    for _ in range(5):
        inputs = vars(Observations.of([observation], simulator.schema))
        inputs |= {"task": np.array([policy.tasks.index(task)]), "state": state}
        kind, duration, coordinates, state = session.run(None, inputs)
        action, memory = policy.act(task, observation, memory)
        assert (kind, duration) == (action.kind, action.duration)
        np.testing.assert_allclose(coordinates[0], action.coordinates, atol=1e-4)
        observation = simulator.step(action).observation


def test_the_manuals_example_scores_as_the_agent_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export(str(FIRST / "cheetah-run"), "onnx", Path("cheetah.onnx"))
    manual, names = (ROOT / "docs/using-a-policy.md").read_text(), {}
    exec(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    agent, env = load_policy(FIRST / "cheetah-run").agent("HalfCheetah-v5"), names["env"]
    (observation, _), total = env.reset(seed=0), 0.0
    for _ in range(100):
        observation, reward, *_ = env.step(agent.act(observation))
        total += reward
    assert names["total"] == pytest.approx(total, abs=0.05)


class Restless(MLP):
    def act(self, observations, state, rngs):
        chosen, state = super().act(observations, state, rngs)
        noise = torch.rand(len(chosen.kind), 1)
        return ActionBatch(chosen.kind, chosen.duration, noise), state


def test_a_network_that_the_graph_would_not_repeat_is_refused(tmp_path, caplog):
    model = {"name": "tests.exports.test_onnx:Restless"}
    run = trained(tmp_path, {"name": "gymnasium"}, ["Pendulum-v1"], model=model)
    (tmp_path / "policy.onnx").write_text("earlier")
    with pytest.raises(CilError, match="gives another action than the network"):
        exported(run, tmp_path)
    assert (tmp_path / "policy.onnx").read_text() == "earlier"
    assert "one episode at a time" in caplog.text
    assert not list(tmp_path.glob(".cil-*"))


def test_playing_and_exporting_need_neither_ray_nor_mujoco(tmp_path):
    program = f"""
import sys
sys.modules.update(dict.fromkeys({ABSENT}))
from cil_runtime.cli.app import main
from cil_runtime.model import load_policy
print(load_policy(sys.argv[2]).agent("push-v3").act([0.1] * 39).shape)
main()
"""
    arguments = ["export", FIRST / "metaworld-run", "--format", "onnx", "-o", tmp_path / "a.onnx"]
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("(4,)\n", f"wrote {tmp_path / 'a.onnx'}\n")
