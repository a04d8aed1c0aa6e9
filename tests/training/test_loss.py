"""Collation, the weighting of rows, and the loss."""

from collections import namedtuple
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cil_runtime.datasets.scene import CandidateType
from cil_runtime.feed.rows import STREAMS, scene_streams
from cil_runtime.feed.weighting import SELECTION_SUMS, quotas, weigh_rows
from cil_runtime.formats.recipes import SelectionRecipe, TrainingRecipe
from cil_runtime.model.config import Moments, Normalisation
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


def weigh(scores, unit=1, **settings):
    """One group: the oracle, near misses, and a random row last."""
    types = [CandidateType.EXPERT, *[CandidateType.NEAR_MISS] * (len(scores) - 2)]
    types = np.array([[*types, CandidateType.RANDOM]], np.int8)
    oracle, scores = types == CandidateType.EXPERT, np.array([scores], float) * unit
    found = weigh_rows(scores, oracle, types, TrainingRecipe(**settings), score_scale=unit)
    return found._replace(sums=dict(zip(SELECTION_SUMS, found.sums[0], strict=True)))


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


def test_with_a_logarithmic_critic_a_tie_is_relative_to_the_scores():
    one = Moments(mean=(0,), scale=(1,))
    logs = Normalisation(features=one, bodies=one, score=one, log_score=True)
    scores = np.array([[0, 1e-4], [1000, 1000 + 1e-4]])
    types = np.array([[CandidateType.EXPERT, CandidateType.NEAR_MISS]] * 2, np.int8)
    oracle, unit = types == CandidateType.EXPERT, logs.score_unit(scores[:, :1])
    small, large = weigh_rows(scores, oracle, types, TrainingRecipe(), score_scale=unit).weight
    assert small[1] > small[0] and large.tolist() == [1, 0]


def test_the_oracle_is_left_out_of_the_baseline():
    counters = weigh([100, 1, 2, 3], selection={"enabled": False}).sums
    assert [counters[name] for name in ("positive", "zero", "negative", "dropped")] == [1, 1, 1, 0]


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_weights_do_not_depend_on_the_unit_of_reward(unit):
    for scores in ([5, 1, 9, 7, 0, 4, 6, 10], [5, 5, 5 + 1e-12, 5]):
        np.testing.assert_allclose(weigh(scores, unit).weight, weigh(scores).weight)


def test_sums_do_not_depend_on_lanes_padding_or_mixed_k(model):
    scenes = [toy_scenes(8)[2], toy_scenes(3)[3], toy_scenes(8)[0]]
    together = step(model, [[segment(scenes[0]), segment(scenes[1])], [], [segment(scenes[2])]])
    alone = [step(model, [[segment(scene)]]) for scene in scenes]
    torch.testing.assert_close(together.sums, sum(each.sums for each in alone))
    assert torch.equal(together.counts, sum(each.counts for each in alone))
    window = together.window
    assert window.frames == window.selection["groups"] == sum(scene.frames for scene in scenes)
    rows = sum(scene.is_oracle.size for scene in scenes)
    assert window.selection["kept"] + window.selection["dropped"] == rows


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
    assert sums[:2].all() and not sums[2:].any() and not any(window.selection.values())
    assert len(window.batch.parent) == (~scene.branches.terminated).sum()


@pytest.mark.parametrize("stream", STREAMS)
def test_a_stream_mask_silences_only_its_own_terms(model, stream):
    scene = toy_scenes()[2]
    streams = np.tile([name != stream for name in STREAMS], (scene.frames, 1))
    assert scene_streams(scene).shape == streams.shape
    masked = step(model, [[segment(scene, streams=streams)]])
    live = torch.tensor([term.replace("quantile", "critic") != stream for term in TERMS])
    torch.testing.assert_close(masked.sums, step(model, [[segment(scene)]]).sums * live)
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
