"""Other simulators' own terms, and cil's own policies played in them."""

from pathlib import Path
from unittest.mock import Mock

import gymnasium
import numpy as np
import onnx
import pyarrow.parquet as pq
import pytest
import torch

from benchmarks import rescues
from cil_runtime import diagnose, load_policy
from cil_runtime.api.errors import CilError
from cil_runtime.cli.export import export
from cil_runtime.datasets import open_dataset
from cil_runtime.evaluation.baseline import play_outside
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.outside import Environment, OutsidePolicy, lerobot_checkpoint, provide
from cil_runtime.simulators import create_simulator
from cil_runtime.spaces import Action
from tests.harness.datasets import make_dataset
from tests.harness.policies import play_plainly

pytestmark = pytest.mark.slow
STORED = Path(__file__).parents[1] / "fixtures/first-release/metaworld-run"


def test_meta_world_is_seen_bit_for_bit_and_in_lanes_nearly():
    subject, start, act = rescues.metaworld(None)
    exact, lanes = (
        Environment(create_simulator("metaworld", {}), subject["environment"]) for _ in range(2)
    )
    (observation, step), _ = start(3), exact.reset(3)
    for _ in range(12):
        assert exact.native.tobytes() == observation.tobytes()
        lanes.show(exact.observation, lanes.native)
        np.testing.assert_allclose(lanes.native, observation, atol=1e-6)
        exact.step(action := act(observation))
        observation, *_ = step(action)


def test_a_dictionary_reaches_the_policy_as_it_is():
    task = "FetchReach-v4"

    def reach(seen):
        return np.append(5 * (seen["desired_goal"] - seen["achieved_goal"]), 0).astype(np.float32)

    simulator = create_simulator("gymnasium", {"imports": ["gymnasium_robotics"]}, [task])
    played = play_outside(
        OutsidePolicy(provide(reach), simulator, task), task, [1], EvaluationRecipe()
    )
    earned, failed = play_plainly(gymnasium.make(task), reach, 1)
    # Each step before the last costs 1.
    assert (played.success[0], played.steps[0], failed) == (1, 1 - earned, False)


def test_cil_s_policy_and_its_graph_hold_their_actions_as_its_agent_does(tmp_path):
    export(str(STORED), "onnx", tmp_path / "policy.onnx")
    stored = load_policy(STORED)
    simulator = stored.create_simulator("reach-v3")
    for source in (STORED, stored, tmp_path / "policy.onnx"):
        policy, agent = (
            OutsidePolicy(provide(source), simulator, "reach-v3"),
            stored.agent("reach-v3"),
        )
        policy.require_snapshots()
        policy.environment.reset(2)
        policy.begin()
        for _ in range(10):
            action = policy.act()
            np.testing.assert_allclose(action, agent.act(policy.environment.native), atol=1e-4)
            policy.environment.step(action)


def test_cil_s_policy_brings_its_simulator():
    with pytest.raises(CilError, match="push-v3, reach-v3"):
        diagnose(STORED)
    found = diagnose(STORED, "push-v3", episodes=1, max_steps=4, samples=1, workers=1).to_json()
    assert (found["simulator"], found["failed"], found["rescued"]) == ("metaworld", 1, 0)
    assert found["headroom"]["meanReturn"] >= found["meanReturn"]


def test_a_rescue_in_cil_s_own_terms():
    simulator = create_simulator("toy", {})
    [task, *_] = type(simulator).tasks({})
    idle = Action(0, 0, np.zeros(simulator.action_spec.max_coordinates, np.float32))
    found = diagnose(lambda seen: idle, task, simulator="toy", episodes=1, workers=1)
    [row] = found.to_json()["episodes"]
    rescue = [
        Action(**each | {"coordinates": np.float32(each["coordinates"])}) for each in row["rescue"]
    ]
    simulator.reset(task, 0)
    assert any(
        simulator.step(action).success for action in [idle] * row["lostAt"] + rescue + [idle] * 9
    )


def test_a_checkpoint_s_statistics_say_which_state_it_learned_from(monkeypatch, tmp_path):
    """LeRobot's Python has no Meta-World, so its policy and its processors are stood in for."""
    make_dataset(
        tmp_path / "data",
        simulator={"name": "metaworld"},
        tasks=["reach-v3"],
        k=2,
        max_frames_per_scene=3,
    )
    export(str(tmp_path / "data"), "lerobot", tmp_path / "out")
    table = pq.read_table(next(tmp_path.glob("out/data/*/*.parquet")))
    exported = np.array(table["observation.state"].to_pylist())
    environment = Environment(create_simulator("metaworld", {}), "reach-v3")
    environment.reset(next(open_dataset(tmp_path / "data").scenes()).seed)

    for learned, hold in ((exported[0], 4), (environment.native[:4], 1)):
        before = Mock(side_effect=lambda inputs: inputs)
        before.steps = [
            Mock(stats={"observation.state": {"mean": learned, "std": exported.std(0)}})
        ]
        policy = Mock(select_action=Mock(return_value=torch.zeros(1, 4)))
        policy.config.input_features = {"observation.state": Mock(shape=(4,))}
        parts = policy, before, lambda action: action
        monkeypatch.setattr(lerobot_checkpoint, "_load", Mock(return_value=parts))
        (actor := lerobot_checkpoint.LeRobot(None, environment)).act(environment)
        np.testing.assert_allclose(before.call_args[0][0]["observation.state"][0], learned, 1e-6)
        assert actor.hold == hold


def linear_graph(path, weights):
    inputs, outputs = weights.shape
    text = f"""<ir_version: 8, opset_import: ["": 17]>
        policy (float[N, {inputs}] observation) => (float[N, {outputs}] action)
        <float[{inputs}, {outputs}] weights = {{{", ".join(map(str, weights.flat))}}}>
        {{ action = MatMul(observation, weights) }}"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


@pytest.mark.parametrize(
    ("task", "options"),
    [("FetchReach-v4", {"imports": ["gymnasium_robotics"]}), ("FrozenLake-v1", {})],
)
def test_a_graph_takes_the_observation_as_gymnasium_flattens_it(task, options, tmp_path):
    """Fetch's dictionary has another order than its space, and FrozenLake's state is one-hot."""
    simulator = create_simulator("gymnasium", options, [task])
    space = gymnasium.make(task).observation_space
    weights = np.random.default_rng(0).uniform(-0.1, 0.1, (gymnasium.spaces.flatdim(space), 4))
    policy = OutsidePolicy(provide(linear_graph(tmp_path / "a.onnx", weights)), simulator, task)
    policy.environment.reset(0)
    policy.begin()
    due = gymnasium.spaces.flatten(space, policy.environment.native) @ weights
    due = due if simulator.action_spec.max_coordinates else due.argmax()
    np.testing.assert_allclose(policy.act(), due, atol=1e-6)


def test_a_choice_is_played_and_rescued_by_its_number():
    ladder = {"simulator": "tests.simulators.test_arrays:Ladder", "episodes": 1, "workers": 1}
    [row] = diagnose(lambda seen: 2, "default", max_steps=20, **ladder).to_json()["episodes"]
    assert (row["steps"], row["failed"]) == (9, True)
    assert row["rescue"][0] in (0, 1)
    with pytest.raises(CilError, match="3 is none of its actions"):
        diagnose(lambda seen: 3, "default", **ladder)
