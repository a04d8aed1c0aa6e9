"""The default rule: its selection, its weights and its returns."""

from collections import namedtuple

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cil_runtime.algorithms import CandidateType, Groups, select_balanced
from cil_runtime.algorithms.counterfactual import Counterfactual
from cil_runtime.algorithms.selection import COUNTERS, count_selection, quotas
from cil_runtime.formats.recipes import SelectionRecipe
from cil_runtime.model.config import Moments, Normalisation
from cil_runtime.selection import select_rows
from cil_runtime.spaces import Actions

Weighed = namedtuple("Weighed", "kept weight sums")


def groups_with(scores, oracle=0, **changes):
    """One trunk that follows the oracle, among near misses."""
    scores = np.array(scores, float)
    is_oracle = np.broadcast_to(np.arange(scores.shape[1]) == oracle, scores.shape)
    index = np.zeros(scores.shape, int)
    fields = {
        "action": Actions(index, index, np.zeros((*scores.shape, 1), np.float32)),
        "candidate_type": np.where(is_oracle, CandidateType.EXPERT, CandidateType.NEAR_MISS),
        "is_oracle": is_oracle,
        "reward": np.ones_like(scores),
        "score": scores,
        "ended": np.zeros_like(is_oracle),
        "followed": is_oracle.argmax(1),
        "is_last": np.arange(len(scores)) == len(scores) - 1,
        "discount": None,
        "has_expert": True,
    }
    return Groups(**fields | changes)


def weigh(scores, unit=1, selection=(), **options):
    """One group: the oracle, near misses, and a random row last."""
    groups = groups_with(np.array([scores]) * unit, score_scale=unit)
    groups.candidate_type[0, -1] = CandidateType.RANDOM
    found = Counterfactual(options, selection=SelectionRecipe(**dict(selection))).targets(groups)
    [sums] = count_selection(groups, found.kept, found.quotas)
    return Weighed(found.kept, found.weight, dict(zip(COUNTERS, sums, strict=True)))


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
    groups = groups_with(scores, score_scale=logs.score_unit(scores[:, :1]))
    small, large = Counterfactual().targets(groups).weight
    assert small[1] > small[0] and large.tolist() == [1, 0]


def test_the_oracle_is_left_out_of_the_baseline():
    counters = weigh([100, 1, 2, 3], selection={"enabled": False}).sums
    assert [counters[name] for name in ("positive", "zero", "negative", "dropped")] == [1, 1, 1, 0]


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_weights_do_not_depend_on_the_unit_of_reward(unit):
    for scores in ([5, 1, 9, 7, 0, 4, 6, 10], [5, 5, 5 + 1e-12, 5]):
        np.testing.assert_allclose(weigh(scores, unit).weight, weigh(scores).weight)


@given(arrays(int, (3, 6), elements=st.integers(-2, 2)), *[st.integers(0, 5)] * 3)
def test_selection_keeps_and_counts_what_the_library_does(scores, oracle, positive, negative):
    groups = groups_with(scores, oracle)
    kept, limits = select_balanced(groups, SelectionRecipe(positive=positive, negative=negative))
    wanted = select_rows(
        torch.tensor(groups.advantage.ravel()),
        np.arange(3).repeat(6),
        groups.is_oracle.flatten(),
        positive=limits[0],
        negative=limits[1],
    )
    assert np.flatnonzero(kept).tolist() == wanted.rows.tolist()
    counted = count_selection(groups, kept, limits).sum(0).tolist()
    assert counted[:9] == [wanted.counters[name] for name in COUNTERS[:9]]


def test_a_low_temperature_imitates_only_the_best_and_a_high_one_the_prior():
    scores, everything = [5, 1, 9, 7, 10], {"enabled": False}
    assert weigh(scores, temperature=1e-6).weight[0].tolist() == [0, 0, 1, 0, 0]
    weight = weigh(scores, selection=everything, temperature=1e9, expertPrior=2).weight[0]
    np.testing.assert_allclose(weight, np.array([6, 1, 1, 1, 0]) / 9)


@pytest.mark.parametrize(
    ("td_lambda", "returns"),
    [(0, [8, 4, 2, 6, 10]), (0.5, [5.25, 3, 2, 6, 10]), (1, [2, 2, 2, 6, 10])],
)
def test_returns_look_along_a_trunk_and_never_into_the_next(td_lambda, returns):
    scores, is_last = [[0, each] for each in (8, 4, 2, 6, 10)], np.array([0, 0, 1, 0, 1], bool)
    groups = groups_with(scores, oracle=1, is_last=is_last, discount=0.5, has_expert=False)
    assert Counterfactual({"tdLambda": td_lambda}).targets(groups).returns.tolist() == returns
