"""The built-in simulators' batches, against Gymnasium's own steps and their plain forms."""

from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from cil_runtime.simulators import Actions, LoopedBatch, create_simulator, register_simulator
from cil_runtime.simulators.batch import PlugIn, open_batch
from cil_runtime.simulators.check import check_simulator
from cil_runtime.simulators.gymnasium import Gymnasium
from cil_runtime.simulators.gymnasium.rollout import RolloutBatch
from cil_runtime.simulators.metaworld import MetaWorld
from cil_runtime.simulators.toy import Toy

SEEDS = [3, 4, 5, 6, 7]


def loaded(task, options, seeds=SEEDS):
    simulator = create_simulator("gymnasium", options, [task])
    batch = open_batch(simulator)
    assert isinstance(batch, RolloutBatch)
    return simulator, batch, batch.reset(task, seeds)[0]


def random_actions(simulator, rng, count=None):
    shape = (count or len(SEEDS), simulator.action_spec.max_coordinates)
    zeros = np.zeros(shape[0], np.int64)
    return Actions(zeros, zeros, rng.uniform(-1, 1, shape).astype(np.float32))


def assert_follows_gymnasium(task, steps, arguments):
    """Returns the lengths of the decisions that ended an episode."""
    simulator, batch, states = loaded(task, {"stepsPerDecision": steps, "arguments": arguments})
    envs = [gymnasium.make(task, **arguments) for _ in SEEDS]
    for env, seed in zip(envs, SEEDS, strict=True):
        env.reset(seed=seed)
    rng, active, endings = np.random.default_rng(0), np.ones(len(SEEDS), bool), []
    for _ in range(12):
        actions = random_actions(simulator, rng)
        states, outcomes = batch.step(states, actions)
        for row in np.flatnonzero(active):
            played = []
            while len(played) < steps and not (played and played[-1][2]):
                played.append(envs[row].step(actions.coordinates[row] * env.action_space.high))
            features = outcomes.observation.features[row]
            np.testing.assert_allclose(features, played[-1][0], rtol=1e-6, atol=1e-6)
            assert outcomes.reward[row] == pytest.approx(sum(p[1] for p in played), abs=1e-7)
            assert (outcomes.terminated[row], outcomes.steps[row]) == (played[-1][2], len(played))
        endings += outcomes.steps[active & outcomes.terminated].tolist()
        active = active & ~outcomes.terminated
        if not active.any():
            break
    return endings


@pytest.mark.parametrize(
    ("task", "steps", "arguments", "falls"),
    [
        ("HalfCheetah-v5", 1, {}, False),
        ("HalfCheetah-v5", 2, {"ctrl_cost_weight": 2, "forward_reward_weight": 3}, False),
        ("Swimmer-v5", 2, {"frame_skip": 3}, False),
        ("Swimmer-v5", 1, {"exclude_current_positions_from_observation": False}, False),
        ("Hopper-v5", 4, {}, True),
        ("Hopper-v5", 4, {"healthy_state_range": [-3, 3], "healthy_reward": 2}, True),
        ("Walker2d-v5", 4, {}, True),
        ("Walker2d-v5", 3, {"healthy_z_range": [1.2, 2], "terminate_when_unhealthy": False}, False),
        ("InvertedPendulum-v5", 3, {}, True),
    ],
)
def test_rows_follow_gymnasiums_own_steps(task, steps, arguments, falls):
    endings = assert_follows_gymnasium(task, steps, arguments)
    assert any(length < steps for length in endings) == falls


def test_rows_use_the_users_own_model(tmp_path):
    xml = Path(gymnasium.make("HalfCheetah-v5").unwrapped.fullpath).read_text()
    (tmp_path / "moon.xml").write_text(xml.replace("-9.81", "-1.6"))
    assert_follows_gymnasium("HalfCheetah-v5", 1, {"xml_file": str(tmp_path / "moon.xml")})


@pytest.mark.parametrize("task", ["HalfCheetah-v5", "Walker2d-v5"])
def test_a_row_is_the_same_alone_and_reloaded_as_among_others(task):
    simulator, batch, states = loaded(task, {"stepsPerDecision": 2})
    [state], rng = batch.snapshots(states[2:3]), np.random.default_rng(0)
    for _ in range(20):
        actions = random_actions(simulator, rng)
        alone, one = batch.step(batch.restore(task, SEEDS[2:3], [state]), actions[2:3])
        states, many = batch.step(states, actions)
        [state] = batch.snapshots(alone)
        assert state == batch.snapshots(states)[2]
        assert one.reward[0] == many.reward[2]
        assert np.array_equal(one.observation.features[0], many.observation.features[2])


@pytest.mark.parametrize("frame_skip", [1, 5])
def test_divergence_ends_its_own_row_only(frame_skip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs its warning to the working directory.
    task = "HalfCheetah-v5"
    simulator, batch, states = loaded(task, {"arguments": {"frame_skip": frame_skip}}, [1, 1])
    sane = simulator.snapshot()
    simulator._env.data.qvel[:] = 1e9
    wild = simulator.snapshot()
    actions = random_actions(simulator, np.random.default_rng(0), 2)
    _, expected = batch.step(states, actions)
    _, outcomes = batch.step(batch.restore(task, [1, 1], [wild, sane]), actions)
    assert outcomes.diverged.tolist() == [True, False]
    assert not outcomes.terminated.any()
    assert outcomes.reward.tolist() == [0, expected.reward[1]]
    assert outcomes.observation.features[0, -1] == 1e9


def test_a_subclass_that_may_differ_is_played_by_its_own_methods():
    class Doubled(Gymnasium):
        def step(self, action):
            outcome = super().step(action)
            return replace(outcome, reward=2 * outcome.reward)

    assert isinstance(open_batch(Doubled({"environment": "Hopper-v5"})), PlugIn)
    for base in (Toy, MetaWorld):
        assert isinstance(base({}).batch(), LoopedBatch)
        assert type("Mine", (base,), {})({}).batch() is None


def assert_interleaving_changes_nothing(task, decisions=6, seeds=(1, 2, 3)):
    # A subclass remembers no scene, so each of its resets is Meta-World's own.
    forgetful, expected = type("Forgetful", (MetaWorld,), {})({}), []
    for seed in seeds:
        forgetful.reset(task, seed)
        for _ in range(decisions):
            outcome = forgetful.step(forgetful.expert())
            features = outcome.observation.features.tobytes()
            expected.append((features, outcome.reward, outcome.success, forgetful.snapshot()))

    simulator, states = MetaWorld({}), []
    for seed in seeds:
        simulator.reset(task, seed)
        states.append(simulator.snapshot())
    batch = simulator.batch()
    batch.load(task, seeds, states)
    for decision in range(decisions):
        outcomes = batch.step(batch.expert(), np.ones(len(seeds), bool))
        features = [row.tobytes() for row in outcomes.observation.features]
        found = zip(features, outcomes.reward, outcomes.success, batch.snapshots(), strict=True)
        assert list(found) == expected[decision::decisions]


@pytest.mark.parametrize("task", ["bin-picking-v3", "door-open-v3", "basketball-v3"])
def test_interleaved_meta_world_scenes_equal_those_played_one_at_a_time(task):
    assert_interleaving_changes_nothing(task)


class Generous(LoopedBatch):
    def step(self, actions, active):
        outcomes = super().step(actions, active)
        return replace(outcomes, reward=outcomes.reward + 0.01)


class Crowded(LoopedBatch):
    def step(self, actions, active):
        outcomes = super().step(actions, active)
        return replace(outcomes, reward=outcomes.reward + 1e-9 * len(active))


class Stale(LoopedBatch):
    def load(self, task, seeds, states):
        super().load(task, seeds, states)
        self.snapshots = lambda: list(states)


@pytest.mark.parametrize(
    ("batch", "words"),
    [
        (Generous, "0.01 in the reward from the plain simulator's"),
        (Crowded, "when a row is played alone"),
        (Stale, "restored the batch's snapshots"),
    ],
)
def test_the_check_names_a_faulty_batch(batch, words):
    register_simulator("faulty-batch", type("Faulty", (Toy,), {"batch": lambda self: batch(self)}))
    [result] = check_simulator("faulty-batch", {}, ["sort-objects"])
    assert words in result.problem
