"""Rescues are replayed in the plain environment, and last chances found by brute force."""

import json
import threading
from copy import deepcopy

import gymnasium
import numpy as np
import pytest

from cil_runtime import diagnose
from cil_runtime.api.errors import CilError
from cil_runtime.diagnosis.likeness import group_failures
from tests.diagnosis.worlds import Planted, braking, latch
from tests.harness import policies
from tests.harness.policies import fresh, play_plainly


def rows_of(*arguments, **options):
    """As they come out of JSON."""
    found = diagnose(*arguments, workers=1, **options)
    return json.loads(json.dumps(found.to_json()))["episodes"]


def failed_after(row, env, act):
    return play_plainly(env, act, row["seed"], row["lostAt"] or 0, row["rescue"] or ())[1]


@pytest.mark.slow
def test_the_last_chance_to_brake_comes_long_after_the_bad_action():
    policy = Planted(np.zeros(1), np.ones(1), step=10)
    for row in rows_of(policy, braking, episodes=3):
        tries = [row | {"lostAt": step, "rescue": [[-1.0]] * 120} for step in range(row["steps"])]
        last = max(
            t["lostAt"] for t in tries if not failed_after(t, braking(), deepcopy(policy).act)
        )
        assert last > 25
        assert last - 3 <= row["lostAt"] <= last
        assert not failed_after(row, braking(), deepcopy(policy).act)


@pytest.mark.parametrize("step", [0, 37, 101])
def test_a_bad_action_that_shows_only_at_the_end(step):
    [row] = rows_of(Planted(0, 2, step), latch, episodes=1)
    assert (row["failed"], row["lostAt"], row["rescue"] in ([0], [1])) == (True, step, True)
    assert all(point["saved"] == 0 for point in row["detours"] if point["step"] > step)
    assert [point["saved"] > 0 for point in row["detours"] if point["step"] == step] == [True]


def test_nothing_is_claimed_where_nothing_helps():
    class Doomed(gymnasium.Wrapper):
        def step(self, action):
            return self.env.step(2)

    [row] = rows_of(Planted(0, 0, 0), lambda: Doomed(latch()), episodes=1, max_steps=20)
    assert (row["failed"], row["lostAt"], row["rescue"]) == (True, None, None)


def can_last(env, state, steps):
    """Tries every sequence of CartPole's actions."""
    for action in (0, 1) if steps else ():
        env.state, env.steps_beyond_terminated = state, None
        if not env.step(action)[2] and can_last(env, env.state, steps - 1):
            return True
    return not steps


@pytest.mark.slow
def test_a_falling_pole_is_lost_where_no_actions_can_hold_it():
    for row in rows_of(policies.weak, "CartPole-v1", episodes=4):
        env = gymnasium.make("CartPole-v1")
        assert not failed_after(row, env, policies.weak)
        observation, _ = env.reset(seed=row["seed"])
        for _ in range(row["lostAt"] + 4):
            observation = env.step(policies.weak(observation))[0]
        assert not can_last(env.unwrapped, env.unwrapped.state, 40)


class Hasty(policies.Queued):
    def act(self, observation):
        return super().act(observation * [1, 1, 1, 0.02])


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Hasty, policies.Noisy])
def test_memory_goes_on_through_a_rescue(kind):
    rows = rows_of(kind, "CartPole-v1", episodes=3, samples=0)
    env = gymnasium.make("CartPole-v1")
    assert any(row["failed"] for row in rows)
    for row in rows:
        assert play_plainly(env, fresh(kind), row["seed"]) == (row["return"], row["failed"])
        assert not failed_after(row, env, fresh(kind))


class Reusing:
    """It speeds up once, and writes every action into the same array."""

    def __init__(self):
        self.action, self.time = np.zeros(1, np.float32), 0

    def act(self, observation):
        self.time += 1
        self.action[:] = 1 if self.time == 1 else -1e-4 * self.time
        return self.action


def test_a_policy_may_write_each_action_into_the_same_array():
    found = diagnose(Reusing, braking, episodes=1, max_steps=60, workers=1)
    [row], actions = found.rescued, found.findings[0].rescued
    resumed = row["lostAt"] + len(row["rescue"])
    assert resumed < 58
    np.testing.assert_allclose(np.ravel(actions[resumed:]), -1e-4 * np.r_[resumed + 1 : 61], 1e-6)


@pytest.mark.slow
def test_a_rescue_of_a_chaotic_system_survives_json():
    def stiff(observation):
        return np.tanh(-2 * observation[2:5] - 0.1 * observation[8:11]) - 0.25

    [row] = rows_of(stiff, "Hopper-v5", episodes=1, max_steps=200)
    assert row["failed"]
    for dtype in (np.float32, np.float64):
        env = gymnasium.make("Hopper-v5", max_episode_steps=200)
        rescue = np.array(row["rescue"], dtype)
        assert play_plainly(env, stiff, 0, row["lostAt"], rescue) == (
            pytest.approx(row["rescuedReturn"]),
            False,
        )


@pytest.mark.slow
def test_a_meta_world_rescue_works_in_meta_world():
    from benchmarks import rescues

    subject, start, _ = rescues.metaworld(None)
    idle, options = lambda observation: np.zeros(4, np.float32), {"simulator": "metaworld"}
    [row] = rows_of(idle, subject["environment"], episodes=1, max_steps=70, **options)
    assert 0 < row["lostAt"] < 70
    assert rescues.replays(row, start, idle)


@pytest.mark.slow
def test_headroom_is_what_its_own_samples_reach():
    def gambling(observation):
        return 2 if np.random.random() < 0.012 else 0

    found = diagnose(gambling, latch, episodes=3, seed=4, workers=1)
    assert found.success_rate < found.headroom["successRate"] == 1
    assert diagnose(lambda observation: 0, latch, episodes=1, workers=1).headroom is None


def test_failures_that_end_alike_are_grouped():
    rng = np.random.default_rng(0)
    endings = np.array([[3, 0, 0], [0, 0, -30], [3, 0, 0], [-3, 0, 0], [3, 0, 0], [0, 0, -30]])
    usual = rng.normal(size=(500, 3)) * [1, 1, 10]
    groups = group_failures(endings + rng.normal(0, 0.2, (6, 3)), usual, "xyz")
    assert [sorted(rows) for rows, _ in groups] == [[0, 2, 4], [1, 5], [3]]
    assert [[trait["feature"] for trait in traits] for _, traits in groups] == [["x"], ["z"], ["x"]]


def test_an_object_that_cannot_be_sent_is_played_here():
    policy = Planted(0, 0, 0)
    policy.lock = threading.Lock()
    assert diagnose(policy, latch, episodes=1).success_rate == 1
    with pytest.raises(CilError, match="can't be sent to workers"):
        diagnose(policy, latch, workers=2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"environment": None}, "name the task"),
        ({"environment": "CartPol-v1"}, "did you mean 'CartPole-v1'"),
        ({"environment": "Pendulum-v1", "episodes": 0}, "episodes must be at least 1"),
        ({"environment": "CartPole-v1"}, "acts otherwise"),
    ],
)
def test_refusals(arguments, cause):
    with pytest.raises(CilError, match=cause):
        diagnose(policies.counting, **arguments)
