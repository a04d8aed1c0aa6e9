"""95% confidence intervals, of one run's episodes and of several runs' results."""

import math
import statistics
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# The two-sided 95% point of the normal distribution.
_Z = 1.959964


def wilson_interval(successes: float, trials: int) -> list[float] | None:
    """The 95% interval of a rate, which unlike the normal one stays honest at 0 and 1."""
    if not trials:
        return None
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return [round(max(centre - half, 0.0), 6), round(min(centre + half, 1.0), 6)]


def student_interval(values: Sequence[float]) -> list[float] | None:
    """The 95% interval of the mean of some values, or None if there is only one."""
    if len(values) < 2:
        return None
    error = statistics.stdev(values) / math.sqrt(len(values))
    mean, half = statistics.fmean(values), _student_point(len(values) - 1) * error
    return [mean - half, mean + half]


def paired_rate_interval(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> list[float] | None:
    """The 95% interval of the difference between two rates on the same trials.

    This is Newcombe's score method, which keeps its width when the two always agree.
    """
    n, wins = len(first), (int(first.sum()), int(second.sum()))
    intervals = wilson_interval(wins[0], n), wilson_interval(wins[1], n)
    if not (intervals[0] and intervals[1]):
        return None
    covariance = n * int((first & second).sum()) - wins[0] * wins[1]
    spread = math.sqrt(math.prod(each * (n - each) for each in wins))
    # The correlation has a continuity correction where it is positive.
    correlation = min(covariance, max(covariance - n / 2, 0)) / spread if spread else 0.0
    ends = []
    for side, sign in enumerate((-1, 1)):
        a, b = abs(intervals[0][side] - wins[0] / n), abs(intervals[1][1 - side] - wins[1] / n)
        reach = math.sqrt(max(a * a - 2 * correlation * a * b + b * b, 0))
        ends.append(round((wins[0] - wins[1]) / n + sign * reach, 6))
    return ends


def _student_point(freedom: int) -> float:
    """The two-sided 95% point of Student's t, which SciPy has but the `learn` extra doesn't bring.

    With `t = sqrt(freedom) * tan(angle)`, the angle's density is `cos(angle) ** (freedom - 1)`.
    """
    angles = np.linspace(0, math.pi / 2, 100_001)
    mass = np.cumsum(np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * mass[-1], mass, angles[1:]))
