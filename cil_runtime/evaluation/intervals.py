"""95% confidence intervals, of one run's episodes and of several runs' results."""

import math
import statistics
from collections.abc import Sequence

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
    """The 95% interval of the mean of a few values, or None if there is only one."""
    from scipy.special import stdtrit

    if len(values) < 2:
        return None
    error = statistics.stdev(values) / math.sqrt(len(values))
    mean, half = statistics.fmean(values), float(stdtrit(len(values) - 1, 0.975)) * error
    return [mean - half, mean + half]
