"""What a scene holds, on a simulator simple enough to work the answers out by hand."""

import struct
from collections import Counter
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.branching.candidates import apportion
from cil_runtime.branching.player import Player
from cil_runtime.branching.rollouts import Horizon, ranked, roll_out
from cil_runtime.datasets.digests import scene_digest
from cil_runtime.datasets.scene import CandidateType
from cil_runtime.formats.recipes import CandidatesRecipe, DatasetRecipe
from cil_runtime.simulators.batch import LoopedBatch, open_batch
from cil_runtime.simulators.protocol import Outcome
from cil_runtime.simulators.toy import Toy
from cil_runtime.spaces import (
    Action,
    ActionKind,
    Actions,
    ActionSpec,
    Observation,
    ObservationSchema,
)
from tests.harness.networks import toy, toy_policy
from tests.simulators import faulty

EVERY_TYPE = {"nearMiss": 2, "wrongChoice": 1, "random": 1, "noOp": 1, "policy": 2}
NO_BODIES = np.zeros((0, 0), np.float32)


def move(distance):
    return Action(0, 0, np.float32([distance]))


class Line:
    """A point that earns its position, succeeds at 3 and falls off at -1."""

    max_steps = 100
    schema = ObservationSchema(features=("x",))
    action_spec = ActionSpec(kinds=(ActionKind(name="move", coordinates=("dx",)),))
    success_reward = 10.0

    def reset(self, task, seed):
        self.x = 0.0
        return self.observe()

    def observe(self):
        return Observation(np.float32([self.x]), NO_BODIES)

    def step(self, action):
        self.x += float(action.coordinates[0])
        success = None if self.success_reward is None else self.x >= 3
        return Outcome(self.observe(), self.reward(), success, self.x <= -1)

    def reward(self):
        return self.x

    def snapshot(self):
        return struct.pack("d", self.x)

    def restore(self, state):
        (self.x,) = struct.unpack("d", state)

    def expert(self):
        return move(0.5)


class Untaught(Line):
    success_reward = None

    def expert(self):
        return None


class Misleading(Line):
    """Pays most for hanging back."""

    success_reward = 101.0

    def reward(self):
        return 100.0 if self.x < 2 else -1000.0


def player(simulator, policy=None, lanes=1, **settings):
    recipe = DatasetRecipe(simulator={"name": "test"}, tasks=["walk"], **settings)
    return Player(open_batch(simulator), recipe, policy, lanes=lanes)


@pytest.mark.parametrize(
    ("simulator", "start", "action", "driver", "total", "steps"),
    [
        (Line, 0, 1, None, 1 + 1.5 + 2, 3),
        (Line, 0, 1, mock.Mock(act=lambda *_: Actions.of([move(-0.25)])), 1 + 0.75 + 0.5, 3),
        (Line, 1.5, 1, None, 2.5 + 10 + 10, 2),
        (Line, 0, -1, None, -1, 1),
        (Untaught, 1.5, 1, None, 2.5 + 3.5 + 4.5, 3),
    ],
    ids=["expert", "driver", "success", "termination", "held"],
)
def test_a_branch_adds_up_its_continuation(simulator, start, action, driver, total, steps):
    batch = open_batch(simulator())
    states = batch.restore("walk", [0], [struct.pack("d", start)])
    horizon = Horizon(2, driver=driver)
    tried = Actions.of([move(action)])
    branch = roll_out(batch, np.arange(1), states, tried, tried, horizon)[0]
    assert (branch.total, branch.steps) == (total, steps)
    assert branch.first.observation.features[0] == start + action


@pytest.mark.parametrize(("left", "total"), [(1, 1), (2, 1 + 1), (3, 1 + 1 + 0.25 * 100)])
def test_nothing_is_earned_or_bootstrapped_past_the_time_limit(left, total):
    batch, forward = open_batch(Untaught()), Actions.of([move(1)])
    states = replace(batch.reset("walk", [0])[0], left=np.array([left]))
    driver = mock.Mock(act=lambda *_: forward, values=lambda *_: 100)
    branch = roll_out(batch, np.arange(1), states, forward, forward, Horizon(1, 0.5, driver))[0]
    assert (branch.total, branch.first.truncated) == (total, left == 1)
    assert not branch.first.terminated


@given(st.lists(st.tuples(st.floats(-1e6, 1e6), st.booleans()), min_size=2, max_size=9))
def test_successes_beat_failures_and_nothing_else_is_reordered(rows):
    totals, success = map(np.array, zip(*rows, strict=True))
    scores = ranked(totals[None], success[None], np.zeros_like(success[None]))[0]
    assert scores[success].min(initial=np.inf) > scores[~success].max(initial=-np.inf)
    assert np.array_equal(scores[~success], totals[~success])
    assert (np.diff(scores[success][totals[success].argsort()]) >= 0).all()


@given(st.lists(st.tuples(st.integers(-99, 99), st.integers(0, 2)), min_size=2, max_size=9))
def test_a_diverged_branch_ranks_below_every_sane_one(rows):
    totals, fate = np.array(rows).T[:, None]
    scores = ranked(totals.astype(float), fate == 2, fate == 0)
    assert (scores < scores.T)[fate < fate.T].all()


def test_a_misleading_reward_never_ranks_a_success_below_a_failure():
    branches = player(Misleading()).play("walk", 0).branches
    mixed = [t for t, success in enumerate(branches.success) if 0 < success.sum() < len(success)]
    assert mixed
    for frame in mixed:
        rank, success = branches.rank[frame], branches.success[frame]
        assert rank[success].max() < rank[~success].min()


def test_the_trunk_follows_the_expert_to_success_and_pairs_mirror_it():
    scene = player(Line(), trunk_noise=0, candidates={"spread": 0.1}).play("walk", 0)
    assert scene.observation.features[:, 0].tolist() == [0, 0.5, 1, 1.5, 2, 2.5]
    assert np.array_equal(scene.is_oracle, scene.candidate_type == CandidateType.EXPERT)
    near = scene.action.coordinates[scene.candidate_type == CandidateType.NEAR_MISS].reshape(-1, 2)
    np.testing.assert_allclose(near.mean(axis=1), 0.5, atol=1e-6)
    assert len(np.unique(near)) == 6 * 6


def test_without_an_expert_the_best_candidate_is_the_oracle_and_leads_the_trunk():
    scene = player(Untaught(), max_frames_per_scene=5).play("walk", 0)
    assert scene.branches.success is None and scene.branches.next_expert is None
    assert scene.branches.rank[scene.is_oracle].tolist() == [0] * 5
    assert np.array_equal(scene.trunk_action.coordinates, scene.action.coordinates[scene.is_oracle])
    assert scene.candidate_type[:, 0].tolist() == [
        CandidateType.NO_OP,
        *[CandidateType.PREVIOUS] * 4,
    ]
    assert np.array_equal(scene.action.coordinates[1:, 0], scene.trunk_action.coordinates[:-1])


def test_without_an_expert_the_policys_action_is_tried_once():
    def act_batch(task, seen, memory, rngs):
        return Actions.of([move(rngs[0].random() if rngs else 1) for _ in seen.mask]), memory

    policy = mock.Mock(act_batch=act_batch, initial_state=lambda rows: {})
    policy.config.inputs = None
    mix = {"nearMiss": 0, "random": 0, "policy": 1}
    scene = player(Untaught(), policy, max_frames_per_scene=1, candidates=mix).play("walk", 0)
    assert scene.action.coordinates[0, 0] == 1
    assert len(np.unique(scene.action.coordinates)) == 8


@given(st.lists(st.floats(0, 1000), min_size=5, max_size=5), st.integers(1, 255), st.booleans())
def test_any_mix_fills_the_group(weights, rows, has_policy):
    mix = CandidatesRecipe(**dict(zip(EVERY_TYPE, weights, strict=True)))
    counts = apportion(mix, rows, has_policy)
    assert sum(counts.values()) == rows
    assert has_policy or CandidateType.POLICY not in counts


def test_a_policy_drives_the_trunk_and_every_type_is_proposed():
    policy = toy_policy()
    scene = player(
        toy(), policy, trunk_noise=0, max_frames_per_scene=3, candidates=EVERY_TYPE
    ).play("sort-objects", 0)
    assert Counter(scene.candidate_type[0].tolist()) == {0: 1, 1: 2, 2: 1, 3: 1, 4: 1, 5: 2}
    simulator = toy()
    observation, state = simulator.reset("sort-objects", scene.seed), policy.initial_state()
    for coordinates in scene.trunk_action.coordinates:
        action, state = policy.act("sort-objects", observation, state)
        assert np.array_equal(action.coordinates, coordinates)
        observation = simulator.step(action).observation


@pytest.mark.parametrize("driven", [False, True])
def test_a_scene_ignores_what_came_before_and_replays_in_any_order(driven):
    policy = toy_policy() if driven else None
    used, fresh, replayer = (
        player(toy(), policy, max_frames_per_scene=3, candidates=EVERY_TYPE) for _ in range(3)
    )
    used.play("push-to-goal", 7)
    scene = used.play("sort-objects", 1)
    assert np.array_equal(fresh.play("sort-objects", 1).branches.score, scene.branches.score)
    again = replayer.replay(scene, scene.frames - 1, [5, 2, 7, 0, 3, 6, 1, 4])
    assert np.array_equal(again.score, scene.branches.score[-1])
    assert np.array_equal(again.next_observation.bodies, scene.branches.next_observation.bodies[-1])


@pytest.mark.parametrize(
    ("method", "broken", "cause"),
    [
        ("reward", lambda: 1 / 0, "ZeroDivisionError"),
        ("reward", lambda: np.nan, "the reward is nan"),
        ("observe", lambda: Observation(np.float32([np.inf]), NO_BODIES), "features holds NaN"),
    ],
)
def test_a_broken_simulator_is_named_with_its_task_and_scene(method, broken, cause):
    line = Line()
    setattr(line, method, broken)
    with pytest.raises(CilError, match=f"task 'walk', scene 4.*{cause}") as failure:
        player(line).play("walk", 4)
    assert failure.value.reason == Reason.SIMULATOR_FAILED


@pytest.mark.parametrize(
    ("simulator", "cause"),
    [
        (faulty.ExpertAdvances, "changed the simulator's state"),
        (faulty.ShortFeatures, r"features has shape \(3,\)"),
        (faulty.DoubleBodies, "must be a float32 array"),
    ],
)
def test_a_simulator_that_would_corrupt_records_is_refused(simulator, cause):
    with pytest.raises(CilError, match=cause) as failure:
        player(simulator({})).play("sort-objects", 0)
    assert failure.value.reason == Reason.SIMULATOR_FAILED


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (Action(0, 0, np.float32([1.5, 0])), r"leave \[-1, 1\]"),
        (Action(0, 0, np.float32([np.nan, 0])), "holds NaN"),
        (Action(0, 0, np.float32([1, 0.5])), "must be zero"),
        (Action(0, 0, np.float32([1])), "has shape"),
        (Action(-1, 0, np.float32([1, 0])), "kind -1 is not an index"),
        (Action(0.0, 0, np.float32([1, 0])), "kind 0.0 is not an index"),
        (Action(0, 1, np.float32([1, 0])), "duration 1 is not an index"),
    ],
)
def test_an_action_outside_the_spec_is_never_stored(action, cause):
    line = Line()
    jump = ActionKind(name="jump", coordinates=("dx", "dy"))
    line.action_spec = ActionSpec(kinds=(*Line.action_spec.kinds, jump))
    line.expert = lambda: action if line.x else Action(0, 0, np.float32([0.5, 0]))
    with pytest.raises(CilError, match=cause):
        player(line, max_frames_per_scene=1, continuation=0).play("walk", 0)


class ReusesOutcomes:
    """A batch that returns the same arrays from every step."""

    def __init__(self, simulator):
        self._rows, self._kept = LoopedBatch(simulator), {}
        self.load, self.expert = self._rows.load, self._rows.expert
        self.snapshots = self._rows.snapshots

    def step(self, actions, active):
        outcomes = self._rows.step(actions, active)
        kept = self._kept.setdefault(len(active), outcomes)
        kept[:], actions.coordinates[:] = outcomes, 0
        return kept


@pytest.mark.parametrize(
    "simulator",
    [
        faulty.ReusesBuffer,
        faulty.ReusesAction,
        faulty.RestoresInPlace,
        type("Batched", (Toy,), {"batch": lambda self: ReusesOutcomes(self)}),
    ],
)
def test_arrays_that_a_simulator_reuses_are_copied(simulator):
    found, expected = (
        player(each({}), lanes=2, max_frames_per_scene=3).play_many("sort-objects", range(2))
        for each in (simulator, Toy)
    )
    assert list(map(scene_digest, found)) == list(map(scene_digest, expected))


def test_a_wrapper_that_forwards_attributes_is_not_passed_over():
    class Unpaid:
        inner = Toy({})

        def __getattr__(self, name):
            return getattr(self.inner, name)

        def step(self, action):
            return replace(self.inner.step(action), reward=0.0)

    scene = player(Unpaid(), max_frames_per_scene=1).play("sort-objects", 0)
    assert not scene.branches.reward.any()
