"""Shows how an online loop is doing: counters, one curve against simulator steps, and advice."""

import logging
from collections.abc import Sequence

import numpy as np

from cil_runtime import sign_balance
from cil_runtime.api.loop import RoundResult
from cil_runtime.loops.choice import best_of, describe_round
from cil_runtime.online.learner import Lesson
from cil_runtime.online.position import Position
from cil_runtime.online.practice import Iteration
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.runs.curves import Point

log = logging.getLogger(__name__)

_BARS = "▁▂▃▄▅▆▇█"
_MOST_BARS = 40
# Frames of each lane that are looked at for a reason.
_SAMPLE = 256


def count_iteration(reporter: Reporter, played: Iteration, lesson: Lesson) -> None:
    """Each group counts once, when it is new."""
    groups, targets, new = lesson.groups, lesson.targets, slice(played.frames.left.size)
    kept = np.ones_like(groups.is_oracle) if targets.kept is None else targets.kept
    counts = sign_balance.count(
        groups.advantage[new], groups.is_oracle[new], kept[new], targets.quotas
    )
    found = dict(zip(sign_balance.COUNTERS, np.sum(counts, 1), strict=True))
    frames, ends = played.frames.left.size, played.frames.is_last.sum()
    reporter.count(
        {
            "writer_simulator_steps": played.steps,
            "writer_diverged_branches": played.frames.diverged.sum(),
            "sampler_frames": frames,
            "sampler_scenes": ends,
            "sampler_resets": ends,
            "sampler_units.actor": frames,
            "sampler_units.critic": frames,
            "selection_groups": found["groups"],
            **{
                f"selection_rows_kept.{s}": found[s]
                for s in ("oracle", "positive", "negative", "zero")
            },
            "selection_rows_dropped": found["dropped"],
            "selection_fallbacks.cross_sign": found["cross_sign_fallback"],
            "selection_fallbacks.zero": found["zero_fallback"],
            "training_steps": lesson.updates,
        }
    )
    share = found["kept"] / (found["kept"] + found["dropped"])
    reporter.gauge({"training_loss": lesson.loss, "selection_keep_ratio": share})


def curve_point(history: Sequence[RoundResult]) -> Point:
    score = history[-1].validation
    assert score
    values = {
        "validation/mean_return": score.mean_return,
        "validation/success_rate": score.success_rate,
    }
    steps = sum(each.simulator_steps or 0 for each in history)
    return Point(step=steps, values={tag: v for tag, v in values.items() if v is not None})


def show_round(
    name: object, history: Sequence[RoundResult], position: Position, standard_error: float
) -> None:
    scores = [each.validation for each in history if each.validation]
    values = [
        s.mean_return if scores[-1].success_rate is None else s.success_rate or 0 for s in scores
    ]
    steps = np.cumsum([each.simulator_steps or 0 for each in history])
    curve = np.interp(np.linspace(steps[0], steps[-1], min(len(steps), _MOST_BARS)), steps, values)
    heights = (curve - curve.min()) / (np.ptp(curve) or 1) * (len(_BARS) - 1)
    bars = "".join(_BARS[round(height)] for height in heights)
    said = describe_round(history[-1], best_of(history).round)
    log.info("%s: %s %s steps. %s", name, bars, f"{steps[-1]:,}", said)
    # Validation plays whole episodes, so it may meet rewards before any lane has.
    varied = bool(standard_error or np.ptp(values) or scores[-1].success_rate)
    if why := _why_nothing_is_learned(position, varied):
        log.warning("%s: nothing is being learned yet: %s", name, why)


def _why_nothing_is_learned(position: Position, varied: bool) -> str | None:
    assert position.replay
    frames = position.replay.frames[:_SAMPLE]
    if frames.diverged.mean() > 0.5:
        return "most actions make the physics diverge; try a shorter time step or weaker actuators"
    alike = not any(np.ptp(each, axis=2).any() for each in (frames.outcome, frames.reward))
    if alike and frames.reward.shape[2] > 1:
        return "no action has changed the observation or the reward; check the action space"
    if position.lowest_reward == position.highest_reward and not (position.can_fail or varied):
        return (
            f"no reward has been seen: every decision has earned {position.lowest_reward:g}. The "
            "search goes on from the states that lie furthest out"
        )
    return None
