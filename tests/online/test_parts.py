"""The online loop's pure parts."""

import numpy as np
import pytest

from cil_runtime.api.loop import RoundResult
from cil_runtime.api.results import Score
from cil_runtime.online.scaling import followed_by, scaling_of
from cil_runtime.online.schedule import _course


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


@pytest.mark.parametrize(
    ("returns", "horizon"),
    [
        ([1, 2, 3], 40),
        ([1] * 5, 80),
        ([1] * 5 + [5, 6], 80),
        ([1] * 9, 20),
        ([1] * 13, 120),
    ],
)
def test_a_stalled_loop_tries_other_horizons_and_keeps_one_that_gains(returns, horizon):
    scores = [Score(episodes=10, mean_return=each) for each in returns]
    history = [RoundResult(round=n, validation=score) for n, score in enumerate(scores, 1)]
    assert _course(history, first=40, longest=120)[0] == horizon
