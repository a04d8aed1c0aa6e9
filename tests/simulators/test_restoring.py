"""Each way of returning to a state, against straight play, on the packages that people use."""

import gc
import itertools
import os
from unittest.mock import patch

import gymnasium
import mujoco
import numpy as np
import psutil
import pytest
import yaml
from gymnasium import spaces

from cil_runtime.api.errors import CilError
from cil_runtime.branching.start import start_player
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.model import load_policy
from cil_runtime.simulators import Actions, create_simulator
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.check import check_simulator, random_action
from cil_runtime.simulators.gymnasium.environment import Environment
from cil_runtime.simulators.gymnasium.forks import Process
from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.simulators.toy import Toy
from tests.harness.command import cil_json
from tests.simulators.test_core import IMPORTS, player_of

BALL = """
<mujoco>
  <option timestep="0.01" integrator="{}"/>
  <worldbody>
    <geom type="plane" size="9 9 1"/>
    <body pos="0 0 0.12">
      <joint name="z" type="slide" axis="0 0 1" range="-1 0.02"/>
      <joint type="slide" axis="1 0 0"/>
      <geom size="0.1" mass="1"/>
    </body>
  </worldbody>
  <actuator><motor joint="z" gear="30"/></actuator>
</mujoco>
"""


class Feeler(gymnasium.Env):
    """It is paid by the contacts and the forces that it finds before it steps."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, integrator="Euler", then=None):
        self.model = mujoco.MjModel.from_xml_string(BALL.format(integrator))
        self.data, self.then = mujoco.MjData(self.model), then

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qvel[:] = self.np_random.uniform(-0.1, 0.1, 2)
        return self.data.qvel.copy(), {}

    def step(self, action):
        felt, force = self.data.qacc[0] + self.data.actuator_force[0], np.zeros(6)
        for number, contact in enumerate(self.data.contact):
            mujoco.mj_contactForce(self.model, self.data, number, force)
            felt += 1000 + contact.dist + force[0]
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, 3)
        if self.then:
            getattr(mujoco, self.then)(self.model, self.data)
        return self.data.qvel.copy(), felt, False, False, {}


class Lifting(gymnasium.Env):
    """robosuite, as a user would wrap it."""

    def __init__(self):
        # Importing it sets MUJOCO_GL, which later tests would inherit.
        with patch.dict(os.environ):
            import robosuite

        self.inner = robosuite.make(
            "Lift", robots="Panda", use_camera_obs=False, has_offscreen_renderer=False
        )
        self.action_space = spaces.Box(*map(np.float32, self.inner.action_spec))
        self.observation_space = spaces.Box(-np.inf, np.inf, self.flat(self.inner.reset()).shape)

    def flat(self, seen):
        return np.concatenate([seen["robot0_proprio-state"], seen["object-state"]])

    def reset(self, *, seed=None, options=None):
        return self.flat(self.inner.reset()), {}

    def step(self, action):
        seen, reward, done, _ = self.inner.step(action)
        return self.flat(seen), reward, False, done, {"success": self.inner._check_success()}


gymnasium.register("Feeler-v0", Feeler, max_episode_steps=100)


def straight_play(env, simulator, task, seed, actions):
    env.reset(seed=simulator.native_seed(seed))
    for action in actions:
        reward = 0.0
        for _ in range(simulator.action_spec.durations[0]):
            seen, earned, terminated, truncated, info = env.step(simulator.to_native(action))
            reward += earned
            if terminated or truncated or info.get("is_success"):
                break
        yield (
            simulator.from_native(task, seen).features.tolist(),
            pytest.approx(reward, 1e-12, 1e-12),
        )


def assert_restores_match(task, options, decisions, frames=50):
    """As the online loop plays: every decision follows a branch, and two workers take turns with
    the lanes, which pass between them as snapshots. Returns a simulator, and all the rewards.
    """
    workers = [open_batch(create_simulator("gymnasium", options, [task]), exact=True) for _ in "ab"]
    simulator, rng = workers[0].simulator, np.random.default_rng(0)
    env, starts, rewards = gymnasium.make(task, **options.get("arguments", {})), [], []
    while len(rewards) < decisions:
        seed, batch, taken, found = scene_seed("train", 0, task, len(starts)), workers[0], [], []
        states, seen = batch.reset(task, [seed])
        starts.append(seen.features.tobytes())
        for frame in range(1, frames + 1):
            actions = Actions.of([random_action(simulator.action_spec, rng) for _ in range(2)])
            after, outcomes = batch.step(states[[0, 0]], actions)
            row = int(rng.integers(2))
            taken.append(actions.one(row))
            found.append((outcomes.observation.features[row].tolist(), outcomes.reward[row]))
            if outcomes.ended[row] or outcomes.success[row]:
                break
            states = after[[row]]
            if frame % 7 == 0:
                snapshots, batch = batch.snapshots(states), workers[frame // 7 % 2]
                states = batch.restore(task, [seed], snapshots)
        assert found == list(straight_play(env, simulator, task, seed, taken))
        rewards += [reward for _, reward in found]
    assert len(set(starts)) > 0.7 * len(starts) > 1
    return simulator, np.array(rewards)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "package", "way", "frames"),
    [
        ("dm_control/cartpole-swingup-v0", "shimmy", "state", 100),
        ("dm_control/reacher-easy-v0", "shimmy", "state", 100),
        ("dm_control/walker-walk-v0", "shimmy", "state", 100),
        ("MiniGrid-DoorKey-6x6-v0", "minigrid", "state", 100),
        ("LunarLander-v3", "gymnasium", "fork", 100),
        ("gym_pusht/PushT-v0", "gym_pusht", "fork", 30),
    ],
)
def test_a_thousand_restored_decisions_match_straight_play(task, package, way, frames):
    options = {"imports": [package], "stepsPerDecision": "auto"}
    simulator, _ = assert_restores_match(task, options, 1000, frames)
    assert simulator.restoring.startswith(way)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["fork", "replay"])
def test_a_native_world_is_restored_in_either_way(way):
    simulator, _ = assert_restores_match("LunarLander-v3", {"restoring": way}, 100)
    assert simulator.restoring.startswith(way)


@pytest.mark.parametrize(
    "arguments", [{}, {"integrator": "RK4"}, {"then": "mj_forward"}], ids=["lag", "RK4", "fresh"]
)
def test_mujocos_contacts_and_forces_are_restored(arguments):
    simulator, rewards = assert_restores_match("Feeler-v0", {"arguments": arguments}, 200)
    assert simulator.restoring.startswith("state")
    assert 20 < (rewards > 900).sum() < 180


@pytest.mark.slow
def test_robosuite_runs_in_a_short_wrapper():
    options, rng = {"make": f"{__name__}:Lifting"}, np.random.default_rng(0)
    simulator = create_simulator("gymnasium", options, ["Lift"])
    batch = open_batch(simulator)
    states, seen = batch.reset("Lift", [0, 1])
    assert not np.array_equal(*seen.features)
    actions = [random_action(simulator.action_spec, rng) for _ in range(4)]
    for action in actions:
        states, outcomes = batch.step(states[[0, 1, 0]], Actions.of([actions[0], action, action]))
        states = states[[2, 1]]
    simulator.reset("Lift", 0)
    last = [simulator.step(action) for action in actions][-1]
    assert np.array_equal(outcomes.observation.features[2], last.observation.features)


@pytest.mark.slow
def test_the_work_of_a_frame_does_not_grow_with_the_episode(monkeypatch):
    """Counted in decisions, with two workers that take turns."""
    options = IMPORTS | {"restoring": "fork", "arguments": {"max_episode_steps": 99}}
    workers = [open_batch(create_simulator("gymnasium", options, ["Counter-v0"])) for _ in "ab"]
    call, played, work = Process.call, [], []

    def counting(process, method, *arguments):
        played.append(len(arguments[0]) // 24 if method == "play" else 0)
        return call(process, method, *arguments)

    monkeypatch.setattr(Process, "call", counting)
    rng, snapshots = np.random.default_rng(0), [b""]
    for turn in range(12):
        batch, before = workers[turn % 2], sum(played)
        states = batch.restore("Counter-v0", [0], snapshots)
        for _ in range(4):
            actions = Actions.of([random_action(batch.simulator.action_spec, rng) for _ in "abc"])
            states = batch.step(states[[0, 0, 0]], actions)[0][[rng.integers(3)]]
        snapshots = batch.snapshots(states)
        work.append(sum(played) - before)
    # Its own twelve branches, and the four decisions that the other worker has played since.
    assert max(work) == work[-1] == 16


@pytest.mark.slow
def test_generation_on_forks_costs_the_same_at_each_frame_and_leaves_no_process(monkeypatch):
    gc.collect()
    before, call, longest = set(psutil.Process().children(recursive=True)), Process.call, [0]
    player = player_of("Counter-v0", {"restoring": "fork"}, k=3, continuation=1)

    def measuring(process, method, *arguments):
        longest[0] = max(longest[0], len(arguments[0]) // 24 if method == "play" else 0)
        return call(process, method, *arguments)

    monkeypatch.setattr(Process, "call", measuring)
    scene = player.play("Counter-v0", 0)
    assert scene.frames == 30 and longest == [1]
    assert np.array_equal(player.replay(scene, 20, [2, 0, 1]).score, scene.branches.score[20])
    family = set(psutil.Process().children(recursive=True)) - before
    assert 1 < len(family) < 100
    del player
    gc.collect()
    psutil.wait_procs(family, 2, lambda process: None)
    assert not [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "way"), [("Closure-v0", "copy"), ("Timed-v0", "copy"), ("LunarLander-v3", "fork")]
)
def test_the_check_says_how_states_are_restored_and_at_what_cost(task, way):
    [result] = check_simulator("gymnasium", IMPORTS, [task], scenes=2, frames=8)
    assert result.problem is None
    assert result.restoring.startswith(f"restored by {way}") and result.restoring.endswith(" ms")


def test_the_time_of_day_is_in_no_snapshot():
    one, other = (player_of("Timed-v0", k=2).play("Timed-v0", 0) for _ in "ab")
    assert one.states == other.states


def test_pythons_generator_is_covered_however_late_it_is_used():
    options = {"arguments": {"calm": 35, "max_episode_steps": 45}}
    one, other = (player_of("LateBreeze-v0", options, k=2, max_frames_per_scene=45) for _ in "ab")
    assert not one.simulator.stochastic
    scene = one.play("LateBreeze-v0", 0)
    assert one.simulator.stochastic and len(set(np.diff(scene.observation.features[36:, 0]))) == 8
    assert np.array_equal(other.replay(scene, 40, [1, 0]).score, scene.branches.score[40])


def test_generation_stops_at_state_that_appears_late_and_says_what_to_set():
    options = {"arguments": {"max_episode_steps": 60}}
    with pytest.raises(CilError, match=r"snapshot is incomplete.*the reward.*restoring to fork"):
        player_of("LateTide-v0", options, max_frames_per_scene=60).play("LateTide-v0", 0)


@pytest.mark.slow
def test_a_fork_covers_a_global_variable():
    options = IMPORTS | {"arguments": {"max_episode_steps": 60}, "restoring": "fork"}
    assert_restores_match("LateTide-v0", options, 100)


class Coasting(Toy):
    """Its snapshot forgets its speed."""

    def reset(self, task, seed):
        self.speed = 0.0
        return super().reset(task, seed)

    def step(self, action):
        self.speed += 0.001
        outcome = super().step(action)
        outcome.observation.features[0] += self.speed
        return outcome


def test_generation_stops_at_a_plug_in_that_forgets_a_velocity():
    recipe = DatasetRecipe(simulator={"name": f"{__name__}:Coasting"}, tasks=["sort-objects"])
    with pytest.raises(CilError, match=r"snapshot is incomplete.* the same action gave hand"):
        start_player(recipe, None)[0].play("sort-objects", 0)


def test_the_checks_take_under_three_percent_of_the_steps(monkeypatch):
    player, hold, steps = player_of("Drift-v0"), Environment.hold, itertools.count()
    monkeypatch.setattr(Environment, "hold", lambda *given: (next(steps), hold(*given))[1])
    stored = sum(scene.simulator_steps for scene in player.play_many("Drift-v0", range(4)))
    assert stored < next(steps) < 1.03 * stored


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "package", "held"),
    [
        ("LunarLander-v3", "gymnasium", 1),
        ("MiniGrid-DoorKey-6x6-v0", "minigrid", 1),
        ("dm_control/cartpole-swingup-v0", "shimmy", 4),
    ],
)
def test_a_loop_runs_from_yaml_and_its_score_is_the_plain_environments(
    task, package, held, tmp_path
):
    spec = {
        "stopAt": {"simulatorSteps": 1000},
        "dataset": {
            "simulator": {"name": "gymnasium", "options": {"imports": [package]}},
            "tasks": [task],
        },
        "training": {"validation": {"episodesPerTask": 1}, "evaluation": {"episodesPerTask": 1}},
        "storage": {"uri": "out"},
    }
    head = {"apiVersion": "cil.dev/v1alpha1", "kind": "CILLoop", "metadata": {"name": "loop"}}
    [loop] = cil_json("run", "-", stdin=yaml.safe_dump(head | {"spec": spec}), cwd=tmp_path)
    policy = load_policy(tmp_path / "out")
    agent, env, seed = policy.agent(task), gymnasium.make(task), scene_seed("test", 0, task, 0)
    assert policy.config.action_spec.durations == (held,)
    seen, _ = env.reset(seed=seed >> 32 if package == "shimmy" else seed)
    total, over = 0.0, [False]
    while not any(over):
        seen, reward, *over, _ = env.step(agent.act(seen))
        total += reward
    assert loop["status"]["evaluation"]["meanReturn"] == pytest.approx(total, rel=1e-2)
