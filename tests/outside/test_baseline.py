"""What there was to beat, and the intervals of the difference."""

import numpy as np
import pytest
from scipy import stats

from cil_runtime.evaluation.baseline import compare, score_baseline
from cil_runtime.evaluation.intervals import paired_rate_interval, student_interval
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.simulators import create_simulator
from cil_runtime.visual.tables import baseline_sentence

RULES = EvaluationRecipe(episodes_per_task=4, max_steps=150)


def cartpole(**options):
    return {"CartPole-v1": create_simulator("gymnasium", options, ["CartPole-v1"])}


def test_a_policy_scores_the_same_as_the_expert_that_it_is():
    name = "tests.harness.policies:weak"
    expert = score_baseline(None, cartpole(expert=name), RULES)
    baseline = compare(score_baseline(name, cartpole(), RULES), expert, "expert")
    assert baseline.return_difference_interval == [0, 0]
    assert (baseline.beaten, baseline.success_rate) == (False, None)
    assert score_baseline(None, cartpole(), RULES) is None


def test_only_a_better_policy_beats_it():
    good, bad = (
        score_baseline(f"tests.harness.policies:{name}", cartpole(), RULES)
        for name in ("balance", "counting")
    )
    assert compare(good, bad, "initFrom").beaten
    reverse = compare(bad, good, "initFrom")
    assert (reverse.mean_return, reverse.beaten) == (150, False)
    assert reverse.return_difference == bad.returns.mean() - 150


@pytest.mark.parametrize("count", [2, 3, 10, 5000])
def test_student_s_interval_is_scipy_s(count):
    values = np.random.default_rng(0).normal(size=count)
    due = stats.ttest_1samp(values, 0).confidence_interval()
    assert student_interval(values.tolist()) == pytest.approx(list(due), rel=1e-6)


@pytest.mark.parametrize("cells", [[0.5, 0.2, 0.05, 0.25], [0.93, 0.05, 0.01, 0.01]])
def test_the_interval_of_two_rates_covers_their_difference(cells):
    covered = []
    for drawn in np.random.default_rng(0).choice(4, (1000, 50), p=cells):
        low, high = paired_rate_interval(drawn < 2, drawn % 2 == 0)
        covered.append(low <= cells[1] - cells[2] <= high)
    assert np.mean(covered) > 0.935
    low, high = paired_rate_interval(np.ones(50, bool), np.ones(50, bool))
    assert -0.1 < low < -0.05 < 0.05 < high < 0.1


def test_the_sentence_says_when_nothing_beat_it():
    good, bad = (
        score_baseline(f"tests.harness.policies:{name}", cartpole(), RULES)
        for name in ("balance", "counting")
    )
    assert baseline_sentence(compare(good, bad, "expert")).endswith("it is beaten")
    said = baseline_sentence(compare(good, good, "initFrom"))
    assert said.startswith("the policy that it started from scores 150.0")
    assert said.endswith("nothing beat it")
