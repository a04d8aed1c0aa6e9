"""The online loop's pure parts."""

import copy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from cil_runtime.model.mlp import MLPOptions, MLPTower
from cil_runtime.online.actor_critic import ActorCritic
from cil_runtime.online.experience import Frames
from cil_runtime.online.export import _named
from cil_runtime.online.fresh_start import reconsidered
from cil_runtime.online.networks import Tower, Trained
from cil_runtime.online.position import Position
from cil_runtime.online.replay import STRETCH, Replay
from cil_runtime.online.scaling import followed_by, scaling_of
from cil_runtime.online.schedule import _trust, tasks_of_lanes
from cil_runtime.spaces import Actions, ObservationSchema


def test_rare_spikes_move_no_scale_and_a_constant_is_read_as_zero():
    rng = np.random.default_rng(0)

    def rows():
        values = rng.normal(5, 2, 256) + 1e6 * (rng.random(256) < 0.01)
        return np.column_stack([values, np.full(256, 7)]).astype(np.float32)

    scaling = scaling_of(rows())
    for _ in range(300):
        scaling = followed_by(scaling, rows(), rate=0.05)
    assert (scaling.mean[0], scaling.scale[0]) == pytest.approx((5, 2), abs=0.3)
    assert scaling.apply(np.float32([[5, 9]]))[0, 1] == 0

    moving = rng.normal(7, 3, (256, 2)).astype(np.float32)
    assert followed_by(scaling, moving, rate=0.05).scale[1] == pytest.approx(3, abs=0.5)


def test_a_tower_computes_and_learns_as_torchs_mlp_does():
    rng, schema = np.random.default_rng(0), ObservationSchema(features=("a", "b", "c"))
    ours = Trained.of(Tower.drawn([3 + 2, 16, 16, 16, 1], rng))
    theirs = MLPTower(schema, 2, MLPOptions(hidden=16, layers=3, layer_norm=True), 1)
    theirs.load_state_dict({k: torch.tensor(v) for k, v in _named(ours.tower, 3, 5, 2).items()})
    theirs.features.bias.requires_grad_(False)
    optimiser = torch.optim.AdamW(theirs.parameters(), 0.01, (0.9, 0.99))
    task, features = rng.integers(2, size=32), rng.standard_normal((32, 3), np.float32)
    inputs, wanted = np.hstack([features, np.eye(2, dtype=np.float32)[task]]), features[:, :1] ** 2
    for _ in range(5):
        given = torch.tensor(features, requires_grad=True)
        outputs = theirs.rest(theirs.first(given, torch.tensor(task)))
        assert copy.deepcopy(ours.tower)(inputs) == pytest.approx(outputs.detach(), abs=1e-4)
        [slope] = torch.autograd.grad(outputs.sum(), given, retain_graph=True)
        assert ours.tower.slope(inputs, 5)[:, :3] == pytest.approx(slope, abs=1e-4)
        optimiser.zero_grad()
        (outputs - torch.tensor(wanted)).square().sum().div(2).backward()
        optimiser.step()
        ours.step(inputs, lambda found: found - wanted, 0.01)


def test_a_doubled_tower_computes_the_same_and_its_twins_learn_apart():
    rng = np.random.default_rng(0)
    narrow, inputs = Trained.of(Tower.drawn([3, 8, 8, 8, 2], rng)), rng.random((32, 3), np.float32)
    narrow.step(inputs, lambda found: found - 1, 0.1)
    wide = narrow.doubled(0)
    assert wide.tower.sizes.tolist() == [3, 16, 16, 16, 2]
    assert wide.tower(inputs) == pytest.approx(narrow.tower(inputs), abs=1e-5)
    wide.step(inputs, lambda found: found - 1, 0.1)
    assert not np.allclose(*np.hsplit(wide.tower.parts[0], 2))


@pytest.mark.parametrize(("inputs", "loudness"), [(3, 1), (9, 1.5), (100, 2)])
def test_critics_read_an_action_within_its_bounds_and_larger_beside_a_large_state(inputs, loudness):
    actor = Tower.drawn([inputs, 4, 2], np.random.default_rng(0))
    networks = ActorCritic(actor, *[None] * 7)
    rows = networks.with_coordinates(np.full((1, 3), 7.0), np.array([[0.5, -3]]))
    assert rows.tolist() == [[7, loudness / 2, -loudness]]


@pytest.mark.parametrize(
    ("rates", "lanes"), [([np.nan] * 2, [16, 16]), ([1, 0, 1], [4, 22, 4]), ([0.3], [32])]
)
def test_tasks_that_fail_get_most_lanes(rates, lanes):
    validation = SimpleNamespace(success=np.array(rates)[:, None])
    assert np.bincount(tasks_of_lanes(validation)).tolist() == lanes


def frames_at(times, lanes=3):
    """Each frame holds its time and its lane. Episodes end at every twentieth."""
    time, lane = np.meshgrid(times, np.arange(lanes), indexing="ij")
    inputs, zeros = np.stack([time, lane], -1), np.zeros((*time.shape, 1), int)
    fields = dict.fromkeys(Frames.__dataclass_fields__, zeros)
    own = {"inputs": inputs, "outcome": inputs[:, :, None], "is_last": time % 20 == 19}
    own["notable"] = time % 50 == 7
    return Frames(
        **fields | own | {"action": Actions(*[zeros] * 3), "followed": 0 * time, "left": time}
    )


def test_a_full_replay_forgets_its_oldest_and_no_stretch_jumps(monkeypatch):
    monkeypatch.setattr("cil_runtime.online.replay._MOST_FRAMES", 3 * 50)
    replay, rng = Replay(frames_at([0]), 0), np.random.default_rng(0)
    for start in range(0, 400, 4):
        replay.add(frames_at(range(start, start + 4)))
        drawn, places = replay.draw(40 * STRETCH, rng, notable=0.25)
        time, later = drawn.inputs[:, 0], replay.later(places, rng)
        assert max(start + 4 - 50, 0) <= time.min() <= time.max() < start + 4
        assert (np.diff(drawn.inputs, axis=0)[~drawn.is_last[:-1]] == (1, 0)).all()
        assert (later[:, 0] >= time).all()
        assert (later // (20, 1) == drawn.inputs // (20, 1)).all()
    assert replay.frames.left.shape == (50, 3)


def test_what_led_to_a_notable_frame_is_replayed_more_often():
    frames, rng = frames_at(range(4000)), np.random.default_rng(0)
    frames = replace(frames, notable=(frames.inputs == (300, 1)).all(2))
    replay = Replay(frames_at([0]), 0)
    replay.add(frames)
    for share, expected in ((0, False), (0.25, True)):
        time, lane = replay.draw(20 * STRETCH, rng, notable=share)[0].inputs.T
        assert (((lane == 1) & (time > 200) & (time < 310)).sum() >= 3 * STRETCH) == expected


@pytest.mark.parametrize("guide", [None, "has_expert", "has_demonstrations", "base"])
def test_new_networks_get_a_trial_only_if_they_would_copy_nobody(guide):
    guides = {name: name == guide for name in ("has_expert", "has_demonstrations", "base")}
    known = SimpleNamespace(teacher="ppo", shaped=True, costly=False, has_success=False, **guides)
    at = Position(None, None, None, steps=9000, matched=1)
    after = reconsidered(known, known, [], lambda: Position(None, None, None, steps=0), at)
    assert (after.afresh, after.steps) == (guide is None, 9000)


@pytest.mark.parametrize(
    ("shaped", "best", "stalls", "asked"),
    [(False, 0.3, 2, True), (False, 0.6, 2, False), (False, 0.3, 11, False), (True, 0.3, 2, False)],
)
def test_with_sparse_rewards_a_poor_policy_is_asked_until_it_is_outdone(
    shaped, best, stalls, asked
):
    known = SimpleNamespace(teacher="ppo", is_taught=True, shaped=shaped)
    history = [SimpleNamespace(validation=SimpleNamespace(success_rate=best))] * 12
    at = Position(None, None, None, steps=0, teacher_rate=0.25, matched=12)
    assert (_trust(known, known, history, stalls, at) > 0) == asked
