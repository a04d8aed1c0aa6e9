"""Which round is best, and when a loop has done enough. Only validation scenes count."""

import math
from collections.abc import Sequence

from cil_runtime.api.loop import MOST_ROUNDS, LoopSpec, RoundResult, StopSettings
from cil_runtime.api.results import Score


def best_of(history: Sequence[RoundResult]) -> RoundResult:
    """By success rate, then by mean return, and of equals the latest."""
    return max(reversed(history), key=merit)


def merit(result: RoundResult) -> tuple[float, float]:
    """A rate counts by the low end of its interval, since rounds may differ in their episodes."""
    if (score := result.validation) is None:
        return -math.inf, -math.inf
    return (score.success_interval or [score.success_rate or 0.0])[0], score.mean_return


def why_finished(spec: LoopSpec, history: Sequence[RoundResult]) -> str | None:
    """The start of a sentence, or None if there is another round to play."""
    stop = spec.stop_at
    scores = {each.round: each.validation for each in history if each.validation}
    if stop and scores:
        for number, score in scores.items():
            if _reaches(score.success_rate, stop.success_rate):
                return f"Round {number} reached a success rate of {stop.success_rate:g}"
            if _reaches(score.mean_return, stop.mean_return):
                return f"Round {number} reached a mean return of {stop.mean_return:g}"
        # Of equals the first, since a tie is no gain.
        peak = max(history, key=merit).round
        if _reaches(len(history) - peak, stop.plateau_rounds):
            return f"No round since round {peak} has beaten it"
    if share_done(spec, history) >= 1:
        return f"Round {len(history)} was the last"
    return None


def share_done(spec: LoopSpec, history: Sequence[RoundResult], under_way: float = 0) -> float:
    """Of the budget that is nearest its end. `under_way` is the share of the next round."""
    stop = spec.stop_at or StopSettings()
    return max(
        (len(history) + under_way) / (spec.rounds or MOST_ROUNDS),
        sum(each.simulator_steps or 0 for each in history) / (stop.simulator_steps or math.inf),
        sum(each.seconds or 0 for each in history) / (stop.seconds or math.inf),
    )


def _reaches(value: float | None, target: float | None) -> bool:
    return value is not None and target is not None and value >= target


def describe_round(result: RoundResult, best: int | None) -> str:
    if result.validation is None:
        return f"Round {result.round} is finished."
    rank = "the best so far" if best == result.round else f"round {best} is still the best"
    return f"Round {result.round} has {_in_words(result.validation)} in validation; {rank}."


def _in_words(score: Score) -> str:
    if score.success_rate is None:
        return f"a mean return of {score.mean_return:.5g}"
    return f"a success rate of {score.success_rate:.0%}"
