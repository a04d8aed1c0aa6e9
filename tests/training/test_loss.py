"""Collation, the weighting of rows, and the loss."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cil_runtime.datasets.scene import CandidateType
from cil_runtime.feed.collation import STREAMS, Segment, collate, scene_streams
from cil_runtime.feed.weighting import quotas, weigh_rows
from cil_runtime.formats.recipes import SelectionRecipe, TrainingRecipe
from cil_runtime.training.loss import TERMS, compute_loss, total_loss
from tests.harness.networks import toy_network, toy_scenes

WINDOW = 14
CLONING = TrainingRecipe(objective="cloning")


@pytest.fixture
def model():
    return toy_network(quantiles=3, conditioned_critic=True, layers=2)


def whole(scene, streams=None):
    return Segment(scene, 0, scene.frames, streams)


def step(model, lanes, recipe=None, window=WINDOW, state=None):
    batch = collate(lanes, window, model.config, recipe or TrainingRecipe())
    state = model.initial_state(len(lanes)) if state is None else state
    return batch, compute_loss(model, batch, state)


def weigh(scores, **settings):
    """One group: the oracle, near misses, and a random row last."""
    types = [CandidateType.EXPERT, *[CandidateType.NEAR_MISS] * (len(scores) - 2)]
    types = np.array([[*types, CandidateType.RANDOM]], np.int8)
    oracle = types == CandidateType.EXPERT
    return weigh_rows(np.array([scores], float), oracle, types, TrainingRecipe(**settings))


@given(st.integers(2, 256), st.none() | st.integers(0, 255), st.none() | st.integers(0, 255))
def test_quotas_fit_any_k(k, positive, negative):
    found = quotas(SelectionRecipe(positive=positive, negative=negative), k)
    assert min(found) >= 0 and 1 + sum(found) <= k


def test_the_default_drops_a_quarter_wherever_that_leaves_a_choice():
    assert quotas(SelectionRecipe(), 8) == (4, 1)
    assert quotas(SelectionRecipe(), 2) == (1, 0)
    assert all(1 + sum(quotas(SelectionRecipe(), k)) <= 0.75 * k for k in range(3, 257))


def test_better_rows_weigh_more_and_a_random_row_nothing():
    kept, weight, counters = weigh([5, 1, 9, 7, 0, 4, 6, 10])
    assert kept[0].nonzero()[0].tolist() == [0, 2, 3, 4, 6, 7]
    assert weight[0, 2] > weight[0, 3] > weight[0, 6] > weight[0, 4] > 0
    assert weight[0, 7] == 0 and weight.sum() == pytest.approx(1)
    assert (counters["positive"], counters["negative"], counters["dropped"]) == (4, 1, 2)


def test_the_oracle_outweighs_its_equals_and_has_a_tied_group_to_itself():
    weight = weigh([5, 5, 5, 5, 5, 5, 5, 0], selection={"enabled": False}).weight[0]
    np.testing.assert_allclose(weight, [3 / 8, *[5 / 48] * 6, 0])
    assert weigh([5, 5, 5 + 1e-12, 5]).weight[0].tolist() == [1, 0, 0, 0]


def test_the_oracle_is_left_out_of_the_baseline():
    counters = weigh([100, 1, 2, 3], selection={"enabled": False}).counters
    assert [counters[name] for name in ("positive", "zero", "negative", "dropped")] == [1, 1, 1, 0]


def test_sums_do_not_depend_on_lanes_padding_or_mixed_k(model):
    scenes = [toy_scenes(8)[2], toy_scenes(3)[3], toy_scenes(8)[0]]
    batch, together = step(model, [[whole(scenes[0]), whole(scenes[1])], [], [whole(scenes[2])]])
    alone = [step(model, [[whole(scene)]], window=scene.frames) for scene in scenes]
    torch.testing.assert_close(together.sums, sum(loss.sums for _, loss in alone))
    assert torch.equal(batch.counts, sum(each.counts for each, _ in alone))
    assert batch.frames == batch.selection["groups"] == sum(scene.frames for scene in scenes)
    rows = sum(scene.is_oracle.size for scene in scenes)
    assert batch.selection["kept"] + batch.selection["dropped"] == rows


def test_the_state_carries_a_scene_across_windows(model):
    scene = max(toy_scenes(), key=lambda each: each.frames)
    _, first = step(model, [[Segment(scene, 0, 2)]], window=2)
    _, rest = step(model, [[Segment(scene, 2, scene.frames)]], state=first.state)
    torch.testing.assert_close(first.sums + rest.sums, step(model, [[whole(scene)]])[1].sums)


def test_dropped_rows_skip_the_forward_pass_but_still_teach_the_critic(model):
    scene = toy_scenes()[2]
    few = TrainingRecipe(selection={"positive": 1, "negative": 0})
    batch, loss = step(model, [[whole(scene)]], few)
    _, full = step(model, [[whole(scene)]], TrainingRecipe(selection={"enabled": False}))
    assert 0 < len(batch.branches.features) <= 2 * scene.frames
    torch.testing.assert_close(loss.sums[2:], full.sums[2:])


def test_cloning_never_reads_scores(model):
    scene = toy_scenes()[2]
    unscored = replace(scene, branches=replace(scene.branches, score=scene.branches.score * np.nan))
    batch, loss = step(model, [[whole(unscored)]], CLONING)
    assert torch.equal(loss.sums, step(model, [[whole(scene)]], CLONING)[1].sums)
    assert loss.sums[:2].all() and not loss.sums[2:].any() and not batch.selection
    assert len(batch.branches.features) == (~scene.branches.terminated).sum()


@pytest.mark.parametrize("stream", STREAMS)
def test_a_stream_mask_silences_only_its_own_terms(model, stream):
    scene = toy_scenes()[2]
    streams = np.tile([name != stream for name in STREAMS], (scene.frames, 1))
    assert scene_streams(scene).shape == streams.shape
    batch, masked = step(model, [[whole(scene, streams)]])
    live = torch.tensor([term.replace("quantile", "critic") != stream for term in TERMS])
    torch.testing.assert_close(masked.sums, step(model, [[whole(scene)]])[1].sums * live)
    assert torch.equal(batch.counts > 0, live)


@pytest.mark.parametrize("case", ["padding", "cloning", "no expert"])
def test_every_parameter_gets_a_finite_gradient(model, case):
    scene = toy_scenes()[2]
    if case == "no expert":
        scene = replace(scene, branches=replace(scene.branches, next_expert=None))
    lane = [] if case == "padding" else [whole(scene)]
    batch, loss = step(model, [lane], CLONING if case == "cloning" else None)
    total_loss(loss.sums, batch.counts).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_the_critic_is_least_wrong_at_the_mean_and_the_quantiles(model):
    scene = toy_scenes()[2]
    moments = model.config.normalisation.score
    scores = np.tile(np.arange(8.0) ** 2, (scene.frames, 1)) * moments.scale[0] + moments.mean[0]
    scene = replace(scene, branches=replace(scene.branches, score=scores))
    critic = model.critic
    with torch.no_grad():
        critic.output.weight.zero_()
        critic.slope.weight.zero_()

    def error(outputs):
        critic.output.bias.data = outputs
        return step(model, [[whole(scene)]])[1].sums[2:].sum()

    # The mean of 0, 1, 4 ... 49, and its quantiles at 1/6, 1/2 (anywhere from 9 to 16) and 5/6.
    best = torch.tensor([17.5, 1, 12, 36])
    for nudge in (*torch.diag(torch.tensor([1.0, 1, 5, 1])), *-5 * torch.eye(4)):
        assert error(best) < error(best + nudge)
