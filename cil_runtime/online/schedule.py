"""The online loop's settings. They follow from the simulator's traits, and from how rounds went."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cil_runtime.api.loop import RoundResult
from cil_runtime.api.results import Score
from cil_runtime.online.plan import Plan
from cil_runtime.online.position import Position
from cil_runtime.online.traits import Traits

FIRST_SPREAD = 0.5
_LANES = 32
# A round has gained if it succeeds more often than the best, or beats its return by this share.
_GAIN = 0.03
# Rounds without a gain before another horizon is tried, and those horizons over the best round's.
_PATIENCE = 4
_HORIZONS = (1, 2, 0.5, 4)


class Pace(NamedTuple):
    """The settings of one round."""

    frames: int
    """Of each lane, in one iteration."""
    window: int
    """How many of the newest iterations are learned from."""
    k: int
    batch: int
    learning_rate: float
    least_spread: float
    discount: float
    exploring: float
    """The share of the lanes that restart from the archive."""
    trust: float
    """The share of each choice that the expert decides, if there is one."""
    updates: int = 32
    averaging: float = 0.2
    """The actor's share in the moving average of its weights, after each iteration."""


def lanes_for(tasks: int) -> int:
    return tasks * max(_LANES // tasks, 4)


def training_defaults(traits: Traits, tasks: int) -> dict[str, Any]:
    """Where episodes are short, there are enough of them to tell close rounds apart."""
    episodes = int(np.clip(5000 // (traits.max_steps * tasks), 10, 100))
    shape = {"hidden": 128 if tasks == 1 else 256, "layerNorm": True}
    return {
        "learningRate": 2e-3,
        "model": {"name": "mlp", "options": shape},
        "validation": {"fraction": 0, "checks": 1, "episodesPerTask": episodes},
        "evaluation": {"episodesPerTask": episodes},
    }


def round_steps(position: Position) -> int:
    """Rounds grow as the loop goes on, and validation takes at most a fifth of the steps."""
    return max(16_000, 4 * position.validation_steps, position.steps // 8)


def pace_for(plan: Plan, traits: Traits, history: Sequence[RoundResult], iteration: int) -> Pace:
    """Early iterations are small, and their steps bold. Later ones average more, and refine."""
    given, decisions = plan.given["dataset"], traits.max_steps / min(traits.action_spec.durations)
    first = _first_horizon(traits, decisions)
    horizon, stalled, stalls = _course(history, first, max(decisions, first))
    frames = int(np.clip(4 * math.sqrt(iteration / 25), 4, 32))
    return Pace(
        frames=frames,
        window=max(96 // frames, 8),
        k=given.get("k", 4),
        batch=min(32 * frames, 256),
        learning_rate=plan.training.learning_rate * max((1 + iteration / 200) ** -0.5, 0.15),
        least_spread=max(0.3 * (1 + iteration / 500) ** -0.35, 0.1),
        discount=given.get("discount", 1 - 1 / horizon),
        exploring=0.25 if stalled or len(history) < 2 else 0.0625,
        trust=0.7**stalls,
    )


def _first_horizon(traits: Traits, decisions: float) -> float:
    """In decisions. The less that rewards say on the way, the further the critic must see.

    Too long a horizon has its own trap: a walker learns that standing still is safest.
    """
    if not traits.shaped:
        return float(np.clip(decisions / 2, 20, 100))
    # A reward that is shaped to lead to success shows the way better than a young critic does.
    return 4.0 if traits.has_success else float(np.clip(decisions / 5, 20, 50))


def _course(history: Sequence[RoundResult], first: float, longest: float) -> tuple[float, int, int]:
    """The next horizon in decisions, the rounds since the last gain, and all those without one.

    A long horizon sees what a short one can't, but is slower to learn. Only trying tells which is
    needed, so a loop that has stalled tries longer and shorter ones, and keeps one that gains.
    """
    best: Score | None = None
    kept = horizon = first
    stalled = stalls = 0
    for score in filter(None, (each.validation for each in history)):
        if best is None or _gains(score, best):
            best, kept, stalled = score, horizon, 0
        else:
            stalled, stalls = stalled + 1, stalls + 1
        factor = _HORIZONS[stalled // _PATIENCE % len(_HORIZONS)]
        horizon = float(np.clip(kept * factor, 3, longest))
    return horizon, stalled, stalls


def _gains(score: Score, best: Score) -> bool:
    if more := (score.success_rate or 0) - (best.success_rate or 0):
        return more > 0
    return score.mean_return - best.mean_return > _GAIN * abs(best.mean_return)
