"""The gymnasium simulator on environments of every sort, against their own steps."""

import pickle
import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import yaml

from cil_runtime.api.errors import CilError
from cil_runtime.simulators import Action, create_simulator
from cil_runtime.simulators.check import check_simulator, random_action
from cil_runtime.simulators.registry import resolve_tasks

MODULE = "tests.simulators.environments"
OWN = {"imports": [MODULE]}
FETCH = {"imports": ["gymnasium_robotics"], "expert": f"{MODULE}:fetch"}
OGBENCH = {"imports": ["ogbench"], "expert": f"{MODULE}:oracle"}
SCENE = {**OGBENCH, "arguments": {"mode": "data_collection"}}
CUBE = "cube-single-singletask-task1-v0"
LEFT, RIGHT = (Action(kind, 0, np.zeros(0, np.float32)) for kind in (0, 1))


def play_expert(simulator, task, seed):
    simulator.reset(task, seed)
    for steps in range(1, simulator.max_steps + 1):
        outcome = simulator.step(simulator.expert())
        if outcome.success or outcome.terminated:
            return outcome, steps
    return outcome, steps


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("Pendulum-v1", {}),
        ("CartPole-v1", {}),
        ("Acrobot-v1", {}),
        ("MountainCarContinuous-v0", {}),
        ("FrozenLake-v1", {}),
        ("Blackjack-v1", {}),
        ("FetchPickAndPlace-v4", FETCH),
    ],
)
def test_a_trunk_with_branches_equals_the_environments_own_episode(task, options):
    simulator, rng = create_simulator("gymnasium", options, [task]), np.random.default_rng(0)
    env = gymnasium.make(task)
    # Every scene starts from the environment as it was after one reset.
    env.reset(seed=0)
    seen, (native, _) = simulator.reset(task, 5), env.reset(seed=5)
    assert np.array_equal(seen.features, simulator.from_native(task, native).features)
    for _ in range(25):
        state = simulator.snapshot()
        simulator.step(random_action(simulator.action_spec, rng))
        simulator.restore(state)
        action = simulator.expert() or random_action(simulator.action_spec, rng)
        outcome = simulator.step(action)
        native, reward, terminated, _, _ = env.step(simulator.to_native(action))
        expected = gymnasium.spaces.flatten(env.observation_space, native).astype(np.float32)
        assert np.array_equal(outcome.observation.features[: len(expected)], expected)
        assert (outcome.reward, outcome.terminated) == (reward, terminated)
        if terminated:
            break


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("Cart-v0", OWN),
        pytest.param("WrappedPendulum-v0", OWN, marks=pytest.mark.slow),
        pytest.param("FetchPickAndPlace-v4", FETCH, marks=pytest.mark.slow),
        pytest.param(CUBE, OGBENCH, marks=pytest.mark.slow),
        pytest.param("scene-v0", SCENE, marks=pytest.mark.slow),
    ],
)
def test_snapshots_are_complete_in_another_process_too(task, options):
    [result] = check_simulator("gymnasium", options, [task], scenes=2, frames=15)
    assert result.problem is None


def test_fetch_has_named_features_the_way_to_its_goal_and_a_success_signal():
    task = "FetchPickAndPlace-v4"
    simulator = create_simulator("gymnasium", FETCH, [task])
    features = dict(zip(simulator.schema.features, simulator.reset(task, 1).features, strict=True))
    way = features[f"{task}.desired_goal[1]"] - features[f"{task}.achieved_goal[1]"]
    assert features[f"{task}.to_goal[1]"] == pytest.approx(way, abs=1e-6)
    assert (simulator.success_reward, simulator.max_steps) == (1.0, 50)
    assert "gymnasium_robotics" in simulator.version
    assert all(play_expert(simulator, task, seed)[0].success for seed in range(3))


def test_the_manuals_expert_succeeds(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "simulators.md").read_text()
    spec = yaml.safe_load(re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)[0])["spec"]
    (tmp_path / "my_expert.py").write_text(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[0])
    monkeypatch.syspath_prepend(tmp_path)
    simulator = create_simulator("gymnasium", spec["simulator"]["options"], spec["tasks"])
    assert play_expert(simulator, spec["tasks"][0], 0)[0].success


@pytest.mark.slow
def test_ogbenchs_four_oracles_succeed():
    simulator, solved = create_simulator("gymnasium", SCENE, ["scene-v0"]), {}
    for seed in range(40):
        simulator.reset("scene-v0", seed)
        env = simulator._env
        # A locked drawer or window can't be opened.
        if env._target_task not in solved and env._cur_button_states.all():
            solved[str(env._target_task)] = play_expert(simulator, "scene-v0", seed)[0].success
    assert solved == dict.fromkeys(["button", "cube", "drawer", "window"], True)
    assert simulator.seconds_per_step == 0.05


@pytest.mark.parametrize(
    ("task", "expert", "seconds"),
    [("CartPole-v1", "balance", 0.02), ("InvertedPendulum-v5", "upright", 0.04)],
)
def test_an_expert_acts_in_the_environments_own_terms(task, expert, seconds):
    options = {"expert": f"{MODULE}:{expert}", "arguments": {"max_episode_steps": 100}}
    simulator = create_simulator("gymnasium", options, [task])
    outcome, steps = play_expert(simulator, task, 0)
    assert (steps, outcome.terminated, outcome.success) == (100, False, None)
    assert (simulator.seconds_per_step, simulator.batch()) == (seconds, None)


def test_mixed_actions_are_kinds_with_coordinates():
    simulator = create_simulator("gymnasium", OWN, ["Cart-v0"])
    assert (len(simulator.action_spec.kinds), simulator.action_spec.max_coordinates) == (8, 2)
    native = simulator.to_native(Action(6, 0, np.array([-1, 0.5], np.float32)))
    assert native in simulator._env.action_space
    assert (native["gear"], native["lamps"].tolist()) == (2, [1, 0])
    assert native["pedals"][0].tolist() == [[0, 3]]
    back = simulator._actions.from_native(native)
    assert (back.kind, back.coordinates.tolist()) == (6, [-1, 0.5])


def test_a_held_action_stops_at_a_success_or_at_the_environments_own_truncation():
    options = {**OWN, "stepsPerDecision": 5, "successReward": 2}
    simulator = create_simulator("gymnasium", options, ["Line-v0"])
    for action, ending in ((RIGHT, (True, False)), (LEFT, (False, True))):
        simulator.reset("Line-v0", 0)
        outcome = simulator.step(action)
        assert (outcome.success, outcome.truncated, outcome.steps) == (*ending, 3)
        assert not outcome.terminated
    assert simulator.success_reward == 10


def test_the_callers_global_generator_is_left_alone():
    np.random.seed(0)
    simulator = create_simulator("gymnasium", OWN, ["Cart-v0"])
    simulator.reset("Cart-v0", 1)
    assert np.random.random() == np.random.RandomState(0).random()


def test_a_snapshot_can_name_no_class_from_elsewhere_and_is_no_pickle():
    simulator = create_simulator("gymnasium", OWN, ["Cart-v0"])
    simulator.reset("Cart-v0", 1)
    simulator.step(Action(0, 0, np.zeros(2, np.float32)))
    state = simulator.snapshot()
    with pytest.raises(KeyError, match="Popen"):
        simulator.restore(state.replace(f"{MODULE}.Pose".encode(), b"subprocess.Popen"))
    with pytest.raises(ValueError):
        simulator.restore(pickle.dumps(Action))


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("Clocked-v0", OWN, "can't return to a state.*Its attributes mood differ"),
        (
            "Native-v0",
            OWN | {"restoring": "state"},
            "by state, a restored state gave the reward as",
        ),
        ("Closure-v0", OWN | {"restoring": "state"}, "a new builtins.function in 'undo'.*to copy"),
        ("Absent-v0", OWN, "Absent-v0: No module named 'no_such_module'"),
        ("Unbounded-v0", OWN, "finite bounds"),
        ("Boundless-v0", OWN, "Boundless-v0 acts in .*, which is unbounded"),
        ("Vast-v0", OWN, "at most 10,000 numbers"),
        ("CartPole-v1", {"expert": f"{MODULE}:out_of_range"}, "expert: 7 is not an action in"),
        ("CartPole-v1", {"randomize": {"mass": [1, 2]}}, "has no MuJoCo model"),
    ],
)
def test_what_cannot_work_is_refused_on_starting(task, options, message):
    with pytest.raises(CilError, match=message):
        create_simulator("gymnasium", options, [task])


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("Pendulum-v9", {}, "did you mean 'Pendulum-v1'.*options.imports"),
        ("Hopper-v5", {"imports": ["no_such_module"]}, "imports: can't load 'no_such_module'"),
        ("Hopper-v5", {"expert": "act"}, "expert: .*module:function"),
        ("Hopper-v5", {"expert": f"{MODULE}:missing"}, "expert: can't load"),
        ("Hopper-v5", {"expert": f"{MODULE}:needs_more"}, "must be a function act.*'goal'"),
    ],
)
def test_bad_names_are_refused_before_anything_starts(task, options, message):
    with pytest.raises(CilError, match=message):
        resolve_tasks("gymnasium", options, [task])
