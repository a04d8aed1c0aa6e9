"""Collation and the loss."""

from collections import namedtuple
from dataclasses import replace

import numpy as np
import pytest
import torch

from cil_runtime.algorithms.selection import COUNTERS
from cil_runtime.feed.lessons import STREAMS, Lessons
from tests.harness.networks import segment, toy_config, toy_network, toy_scenes, window_of

TERMS = ("actor", "branch", "critic", "quantile")


@pytest.fixture
def model():
    return toy_network(quantiles=3, conditioned_critic=True, layers=2)


def step(model, lanes, state=None, **recipe):
    """The window, the sum and the count of each of `TERMS`, and the state."""
    window = window_of(lanes, toy_config(), **recipe)
    state = state or model.initial_state(window.batch.reset_before.shape[1])
    terms, state = model.losses(window.batch, state)
    sums = torch.stack([terms[name].sum for name in TERMS])
    return Step(window, sums, torch.tensor([terms[name].count for name in TERMS]), state)


Step = namedtuple("Step", "window sums counts state")


def test_sums_do_not_depend_on_lanes_padding_or_mixed_k(model):
    scenes = [toy_scenes(8)[2], toy_scenes(3)[3], toy_scenes(8)[0]]
    together = step(model, [[segment(scenes[0]), segment(scenes[1])], [], [segment(scenes[2])]])
    alone = [step(model, [[segment(scene)]]) for scene in scenes]
    torch.testing.assert_close(together.sums, sum(each.sums for each in alone))
    assert torch.equal(together.counts, sum(each.counts for each in alone))
    tallies = together.window.tallies
    assert tallies["frames"] == tallies["groups"] == sum(scene.frames for scene in scenes)
    rows = sum(scene.is_oracle.size for scene in scenes)
    assert tallies["kept"] + tallies["dropped"] == rows


def test_padding_is_never_laid_out():
    scene = toy_scenes()[2]
    window = window_of([[]] * 100 + [[segment(scene)]] + [[]] * 155, toy_config())
    assert window.lanes.tolist() == [100]
    assert window.batch.reset_before.shape == (scene.frames, 1)
    assert len(window.batch.observations.task) == scene.frames + len(window.batch.parent)


def test_noise_reaches_the_mlps_actor_and_only_in_training():
    batch = window_of([[segment(toy_scenes()[2])]], toy_config(name="mlp")).batch
    plain, _ = toy_network(name="mlp").losses(batch, {})
    noisy = toy_network(name="mlp", options={"noise": 0.5})
    (trained, _), (measured, _) = (noisy.train(mode).losses(batch, {}) for mode in (True, False))
    assert trained["actor"].sum != plain["actor"].sum == measured["actor"].sum
    assert trained["critic"].sum == plain["critic"].sum


def test_targets_come_with_the_oracles_next_actions():
    scene = toy_scenes()[2]
    batch = window_of([[segment(scene, 1)]], toy_config(), lookahead=2).batch
    oracle, targets = scene.action.coordinates[scene.is_oracle], batch.targets
    for target, row in enumerate(targets.row[: batch.candidates].tolist()):
        known = targets.following.coordinates[target][targets.following_known[target]]
        assert np.array_equal(known, oracle[row + 2 : row + 4])
    assert not targets.following_known[batch.candidates :].any()


def test_the_state_carries_a_scene_across_windows(model):
    scene = max(toy_scenes(), key=lambda each: each.frames)
    first = step(model, [[segment(scene, 0, 2)]])
    rest = step(model, [[segment(scene, 2)]], state=first.state)
    torch.testing.assert_close(first.sums + rest.sums, step(model, [[segment(scene)]]).sums)


def test_dropped_rows_skip_the_forward_pass_but_still_teach_the_critic(model):
    scene = toy_scenes()[2]
    few = step(model, [[segment(scene)]], selection={"positive": 1, "negative": 0})
    full = step(model, [[segment(scene)]], selection={"enabled": False})
    assert scene.frames < len(few.window.batch.observations.task) <= 3 * scene.frames
    torch.testing.assert_close(few.sums[2:], full.sums[2:])


def test_cloning_never_reads_scores(model):
    scene = toy_scenes()[2]
    unscored = replace(scene, branches=replace(scene.branches, score=scene.branches.score * np.nan))
    window, sums, *_ = step(model, [[segment(unscored)]], objective="cloning")
    assert torch.equal(sums, step(model, [[segment(scene)]], objective="cloning").sums)
    assert sums[:2].all() and not sums[2:].any() and not any(map(window.tallies.get, COUNTERS))
    assert len(window.batch.parent) == (~scene.branches.terminated).sum()


@pytest.mark.parametrize("stream", STREAMS)
def test_a_stream_mask_silences_only_its_own_terms(model, stream, monkeypatch):
    scene = toy_scenes()[2]
    streams = np.tile([name != stream for name in STREAMS], (scene.frames, 1))
    whole = step(model, [[segment(scene)]])
    monkeypatch.setattr(Lessons, "_streams", lambda *_: streams)
    masked = step(model, [[segment(scene)]])
    live = torch.tensor([term.replace("quantile", "critic") != stream for term in TERMS])
    torch.testing.assert_close(masked.sums, whole.sums * live)
    assert torch.equal(masked.counts > 0, live)


@pytest.mark.parametrize("case", ["padding", "cloning", "no expert"])
def test_every_parameter_gets_a_finite_gradient(model, case):
    scene = toy_scenes()[2]
    if case == "no expert":
        scene = replace(scene, branches=replace(scene.branches, next_expert=None))
    lane = [] if case == "padding" else [segment(scene)]
    objective = "cloning" if case == "cloning" else "counterfactual"
    step(model, [lane], objective=objective).sums.sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_the_critic_is_least_wrong_at_the_mean_and_the_quantiles(model):
    scene = toy_scenes()[2]
    moments = toy_config().normalisation.score
    scores = np.tile(np.arange(8.0) ** 2, (scene.frames, 1)) * moments.scale[0] + moments.mean[0]
    scene = replace(scene, branches=replace(scene.branches, score=scores))
    critic = model.critic
    with torch.no_grad():
        critic.output.weight.zero_()
        critic.slope.weight.zero_()

    def error(outputs):
        critic.output.bias.data = outputs
        return step(model, [[segment(scene)]]).sums[2:].sum()

    # The mean of 0, 1, 4 ... 49, and its quantiles at 1/6, 1/2 (anywhere from 9 to 16) and 5/6.
    best = torch.tensor([17.5, 1, 12, 36])
    for nudge in (*torch.diag(torch.tensor([1.0, 1, 5, 1])), *-5 * torch.eye(4)):
        assert error(best) < error(best + nudge)
