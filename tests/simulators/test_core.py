"""The batch core under the player: its rows against straight play, and how episodes end."""

import subprocess
import sys
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
import pytest

from cil_runtime.branching.start import start_player
from cil_runtime.datasets.digests import scene_digest
from cil_runtime.evaluation.together import play_together
from cil_runtime.formats.recipes import DatasetRecipe, EvaluationRecipe
from cil_runtime.simulators import Actions, MujocoSimulator, create_simulator
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.check import check_simulator, random_action
from cil_runtime.simulators.gymnasium.rows import EnvironmentRows

IMPORTS = {"imports": ["tests.simulators.environments", "tests.simulators.awkward"]}
SEEDS, BRANCHES = [3, 4, 5], 2


def player_of(task, options=(), **settings):
    simulator = {"name": "gymnasium", "options": IMPORTS | dict(options)}
    return start_player(DatasetRecipe(simulator=simulator, tasks=[task], **settings), None)[0]


def timetable(length, **options):
    return {"arguments": {"length": length, "max_episode_steps": length}, **options}


def straight_play(simulator, task, seed, actions):
    """Features and rewards in an environment of its own, which is never restored."""
    if task in ("Cart-v0", "WrappedPendulum-v0", "LateBreeze-v0"):
        # Only the simulator seeds global generators, and warms up running statistics.
        simulator.reset(task, seed)
        return [(o.observation.features.tolist(), o.reward) for o in map(simulator.step, actions)]
    env = gymnasium.make(task)
    env.reset(seed=0)
    env.reset(seed=seed)
    steps = (env.step(simulator.to_native(action)) for action in actions)
    return [(simulator.from_native(task, s[0]).features.tolist(), s[1]) for s in steps]


@pytest.mark.parametrize(
    "task",
    [
        *("Cart-v0", "WrappedPendulum-v0", "Pendulum-v1", "FrozenLake8x8-v1", "Reacher-v5"),
        *("FetchPush-v4", "LateGust-v0", "LateWear-v0", "LateSwitch-v0", "LateBreeze-v0"),
        *("Timed-v0", "Counter-v0"),
    ],
)
def test_interleaved_and_branched_rows_equal_straight_play(task):
    options = {"imports": ["gymnasium_robotics"]} if "Fetch" in task else IMPORTS
    simulator, rng = create_simulator("gymnasium", options, [task]), np.random.default_rng(0)
    batch = open_batch(simulator, exact=True)
    assert isinstance(batch, EnvironmentRows)
    states, _ = batch.reset(task, SEEDS)
    taken, found = ({seed: [] for seed in SEEDS} for _ in range(2))
    for frame in range(22):
        rows = np.arange(len(states.seed)).repeat(BRANCHES)
        rows = rng.permutation(rows) if frame % 3 == 2 else rows
        actions = Actions.of([random_action(simulator.action_spec, rng) for _ in rows])
        after, outcomes = batch.step(states[rows], actions)
        kept = np.array([np.flatnonzero(rows == each)[-1] for each in range(len(states.seed))])
        for row, seed in zip(kept, states.seed, strict=True):
            taken[seed].append(actions.one(row))
            found[seed].append((outcomes.observation.features[row].tolist(), outcomes.reward[row]))
        states = after[kept[~outcomes.ended[kept]]]
        if not len(states.seed):
            break
    assert max(map(len, taken.values())) > 16
    for seed in SEEDS:
        assert found[seed] == straight_play(simulator, task, seed, taken[seed])


@pytest.mark.parametrize("task", ["Cart-v0", "LateGust-v0", "LateSwitch-v0", "Hopper-v5"])
def test_a_scene_is_the_same_alone_and_its_groups_replay(task):
    settings = {"max_frames_per_scene": 20, "k": 4, "continuation": 1}
    together = player_of(task, **settings).play_many(task, range(3))
    player = player_of(task, **settings)
    assert player.lanes > 1
    assert scene_digest(player.play(task, 2)) == scene_digest(together[2])
    again = player.replay(together[1], together[1].frames - 1, [2, 0, 3, 1])
    assert np.array_equal(again.score, together[1].branches.score[-1])


@pytest.mark.parametrize(
    ("length", "held", "scores"),
    [(4, 1, [3, 3, 2, 1]), (1, 1, [1]), (7, 3, [7, 4, 1]), (4, 5, [4])],
)
def test_no_step_is_played_past_the_time_limit(length, held, scores):
    task, options = "Timetable-v0", timetable(length, stepsPerDecision=held)
    player = player_of(task, options, continuation=2)
    scene = player.play(task, 0)
    assert scene.branches.score[:, 0].tolist() == scores
    assert scene.branches.truncated[-1].all() and not scene.branches.truncated[:-1].any()
    assert not (scene.branches.terminated.any() or scene.has_failure)
    assert player.replay(scene, scene.frames - 1, range(8)).truncated.all()
    still = Actions.of([scene.trunk_action.one(0)])
    played = play_together(player.batch, task, [0], lambda *_: still, EvaluationRecipe())
    assert (played.returns, played.steps) == (length, length)


@pytest.mark.parametrize("held", [1, 3])
def test_the_check_keeps_to_the_time_limit(held):
    options = IMPORTS | timetable(4, stepsPerDecision=held)
    [result] = check_simulator("gymnasium", options, ["Timetable-v0"], scenes=1)
    assert result.problem is None


def test_an_environments_own_truncation_ends_its_episode_but_is_no_failure():
    scene = player_of("Curfew-v0", continuation=5).play("Curfew-v0", 0)
    assert scene.branches.score[:, 0].tolist() == [3, 2, 1]
    assert scene.branches.truncated[:, 0].tolist() == [False, False, True]
    assert not scene.has_failure


@pytest.mark.parametrize(
    ("report", "key", "frames"),
    [
        ({"is_success": True}, None, 20),
        ({"success": 1.0}, None, 20),
        ({"solved": True}, None, 20),
        ({"docked": True}, "docked", 20),
        ({"docked": True}, None, 30),
        ({"success": 0.25}, None, 30),
        ({"success": None}, None, 30),
    ],
)
def test_success_is_read_from_a_key_that_comes_late(report, key, frames):
    options = {"arguments": report, "successKey": key}
    scene = player_of("Reporting-v0", options, k=2, continuation=0).play("Reporting-v0", 0)
    assert (scene.frames, bool(np.any(scene.branches.success))) == (frames, frames == 20)


def test_extreme_actions_stay_in_bounds_and_a_reward_may_be_an_array():
    scene = player_of("Boxed-v0", candidates={"spread": 1}).play("Boxed-v0", 0)
    assert (scene.action.coordinates.min(), scene.action.coordinates.max()) == (-1, 1)
    seen = scene.branches.next_observation.features[..., 0]
    np.testing.assert_allclose(scene.branches.reward, -abs(seen), atol=1e-6)


BRITTLE = """
<mujoco>
  <option timestep="0.05" gravity="0 0 0"/>
  <worldbody><body><joint name="x" type="slide"/><geom size="0.1" mass="0.1"/></body></worldbody>
  <actuator><general joint="x" gaintype="affine" gainprm="0 -600 0" ctrlrange="0 1"/></actuator>
</mujoco>
"""


class Brittle(MujocoSimulator):
    """Each step costs 1. The control is a spring's stiffness, and a high one breaks the physics."""

    model_path: ClassVar[Path]

    def reset_scene(self, rng):
        self.data.qpos[0] = 0.1

    def observe(self):
        return {"x": np.tanh(self.data.qpos[0])}

    def reward(self):
        return -1.0


def test_breaking_the_physics_saves_no_costs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warning to the working directory.
    monkeypatch.setattr(Brittle, "model_path", tmp_path / "brittle.xml", raising=False)
    Brittle.model_path.write_text(BRITTLE)
    settings = {"k": 16, "candidates": {"spread": 1}, "max_frames_per_scene": 3}
    recipe = DatasetRecipe(simulator={"name": f"{__name__}:Brittle"}, tasks=["default"], **settings)
    player, _ = start_player(recipe, None)
    scene = player.play("default", 0)
    broke, score = scene.branches.diverged[0], scene.branches.score[0]
    # A branch that lasts pays for each of its decisions.
    assert score[broke].max() < score.max() == -1 - recipe.continuation
    assert scene.frames == 3 and not scene.branches.diverged[scene.is_oracle].any()
    assert not scene.branches.terminated.any()
    wild = scene.action[0, broke][:1]
    played = play_together(player.batch, "default", [0], lambda *_: wild, EvaluationRecipe())
    assert (played.steps, played.returns) == (1, -Brittle.max_steps)


def test_classic_control_needs_no_mujoco():
    program = f"""
import sys
sys.modules["mujoco"] = None
from cil_runtime.branching.start import start_player
from cil_runtime.formats.recipes import DatasetRecipe
recipe = DatasetRecipe(simulator={{"name": "gymnasium"}}, tasks=["Pendulum-v1"], k={BRANCHES})
print(start_player(recipe, None)[0].play("Pendulum-v1", 0).frames > 1)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True\n"
