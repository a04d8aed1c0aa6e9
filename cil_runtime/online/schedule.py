"""The online loop's settings. They follow from the simulator's traits, and from how rounds went."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cil_runtime.api.loop import RoundResult
from cil_runtime.api.results import Score
from cil_runtime.evaluation.episodes import Episodes
from cil_runtime.model.mlp import MLPOptions
from cil_runtime.online.experience import Pace
from cil_runtime.online.plan import Plan
from cil_runtime.online.position import Position
from cil_runtime.online.traits import Traits

_LANES = 32
# With more discrete actions or longer episodes, a lane that branched would hardly get on.
_MOST_KINDS, _MOST_FRAMES = 4, 500
# With more, a pair of candidates says little of which way is better.
_MOST_COORDINATES = 6
# The iterations at which the networks double in width, while they stay within the widest.
_DOUBLINGS, _WIDEST = (150, 3000), 256
# Where decisions are much briefer than this, the same horizon takes more of them.
_DECISION_SECONDS = 0.03
# Below this share of each choice, a policy that is being copied isn't worth asking.
_LEAST_TRUST = 0.1
# A round has gained if it succeeds more often than the best, or beats its return by this share.
_GAIN = 0.03


def lanes_for(tasks: int) -> int:
    return tasks * max(_LANES // tasks, 4)


def tasks_of_lanes(validation: Episodes) -> np.ndarray:
    """Each task keeps a lane, and the less often it succeeds, the more of the rest it gets."""
    need = 1.15 - np.nan_to_num(validation.success.mean(1))
    spare = lanes_for(len(need)) - len(need)
    counts = 1 + np.diff(np.round(need.cumsum() / need.sum() * spare), prepend=0)
    return np.arange(len(need)).repeat(counts.astype(int))


def _starts_small(plan: Plan, traits: Traits) -> bool:
    """Where steps are cheap and there is nobody to copy, the learner's own time counts most."""
    return not (traits.costly or plan.is_taught or traits.has_expert)


def training_defaults(plan: Plan, traits: Traits) -> dict[str, Any]:
    """Where episodes are short, there are enough of them to tell close rounds apart."""
    tasks = len(plan.dataset.tasks)
    episodes = int(np.clip(5000 // (traits.max_steps * tasks), 10, 100))
    narrow = 64 if tasks == 1 else 96
    shape = {"hidden": narrow if _starts_small(plan, traits) else 2 * narrow, "layerNorm": True}
    return {
        "learningRate": 2e-3,
        "model": {"name": "mlp", "options": shape},
        "validation": {"fraction": 0, "checks": 1, "episodesPerTask": episodes},
        "evaluation": {"episodesPerTask": episodes},
    }


def validation_episodes(plan: Plan, history: Sequence[RoundResult], at: Position) -> int:
    """Of each task. Once most succeed, it takes more to tell rounds apart, and they are brief."""
    usual, last = plan.training.validation.episodes_per_task, history and history[-1].validation
    is_set = "episodesPerTask" in plan.given["training"].get("validation", {})
    if is_set or not last or (last.success_rate or 0) < 0.8:
        return usual
    fitting = at.steps / 32 / at.validation_steps * last.episodes / len(plan.dataset.tasks)
    return int(np.clip(fitting, usual, 100))


def round_steps(plan: Plan, traits: Traits, at: Position) -> int:
    """Rounds grow as the loop goes on, until validation takes at most a quarter of the steps."""
    usual = max(3 * at.validation_steps, at.steps // 8)
    if _starts_small(plan, traits):
        return max(4000, min(usual, at.steps))
    return max(8000, min(usual, at.steps) if plan.teacher else usual)


def pace_for(plan: Plan, traits: Traits, history: Sequence[RoundResult], at: Position) -> Pace:
    """Early iterations are small, and their steps bold. Later ones average more, and refine."""
    given, iteration, (stalled, stalls) = plan.given["dataset"], at.iteration, _stalls(history)
    horizon, small = _horizon(traits, stalls, at), _starts_small(plan, traits)
    # Where an episode can fail, a young critic that sees far teaches that standing still is safest.
    if small and traits.shaped and at.can_fail:
        horizon = min(horizon, 15 + iteration / 6)
    spec, branches = traits.action_spec, _branches(plan, traits)
    pairs = 1 if len(spec.kinds) * len(spec.durations) == 1 else 2
    frames = 4 if traits.costly else int(np.clip(4 * math.sqrt(iteration / 50), 4, 12))
    early, lean = (100, 100 if branches else 1000) if small else (40, 40)
    updates = 32 if iteration < early else 48 * max(len(at.lanes.task) / _LANES, 1)
    settled = (1 + iteration / 200) ** (-1 if small else -0.5)
    lost = not traits.shaped and (stalled or len(history) < 2)
    # Noise finds rare rewards, and teaches a margin of safety. Where neither is needed, it blurs.
    fall, least = (0.4, 0.1) if traits.shaped and not at.can_fail else (0.3, 0.15)
    return Pace(
        frames=frames if branches else 2 * frames,
        # A young policy gets stuck, as on its back, and would learn mostly how to get on there.
        lifetime=40 + iteration if small and traits.shaped and not traits.has_success else math.inf,
        branches=branches,
        k=given.get("k", 2 * pairs if branches or pairs > 1 else 1),
        updates=round(updates * (pairs if spec.max_coordinates else 1)),
        batch=128 if iteration < lean else 256,
        width=_width(plan, traits, iteration),
        learning_rate=plan.training.learning_rate * max(settled, 0.15),
        spread=max(0.5 * (1 + iteration / 10) ** -fall, least),
        discount=given.get("discount", 1 - 1 / horizon),
        exploring=1 / (4 if lost or at.shown_starts else 8 if stalled > 3 else 16),
        trust=_trust(plan, traits, history, stalls, at),
    )


def _trust(
    plan: Plan, traits: Traits, history: Sequence[RoundResult], stalls: int, at: Position
) -> float:
    """The less often that a teacher succeeds, the sooner it is left behind.

    But where rewards are sparse, even a poor policy finds more of them than a young actor does.
    """
    kept = 0.9 * max(np.nan_to_num(at.teacher_rate, nan=1), 0.3)
    trust = float(0.4**at.matched * 0.9**stalls * kept ** len(history))
    best = max(
        (each.validation.success_rate or 0 for each in history if each.validation), default=0
    )
    if plan.teacher and not traits.shaped and best < at.teacher_rate + (1 - at.teacher_rate) / 4:
        trust = max(trust, 0.3 * 0.9**stalls)
    if plan.teacher and trust < _LEAST_TRUST:
        return 0
    return trust if plan.is_taught or traits.has_expert else 0


def _width(plan: Plan, traits: Traits, iteration: int) -> int:
    """A narrow network learns the first things as well, in a third of the time."""
    width = MLPOptions(**plan.training.model.options or {}).hidden
    if "hidden" not in plan.given["training"].get("model", {}).get("options", {}):
        for due in _DOUBLINGS if _starts_small(plan, traits) else _DOUBLINGS[1:]:
            width *= 2 if iteration >= due and 2 * width <= _WIDEST else 1
    return width


def _branches(plan: Plan, traits: Traits) -> bool:
    """Every candidate is played where that is cheap, or where the user's settings need it."""
    spec = traits.action_spec
    needed = "k" in plan.given["dataset"] or "selection" in plan.given["training"]
    cheap = traits.branches_freely and not traits.costly
    is_small = traits.frames <= _MOST_FRAMES and spec.max_coordinates <= _MOST_COORDINATES
    pays = is_small if spec.max_coordinates else len(spec.kinds) <= _MOST_KINDS
    return (cheap and pays) or needed or not plan.climbs


def _horizon(traits: Traits, stalls: int, at: Position) -> float:
    """In frames. The less that rewards say on the way, the further the critic must see.

    A long horizon is slow to learn, so it grows slowly, and is doubled only when rounds keep
    showing the need.
    """
    frames = traits.frames
    if not traits.shaped:
        return float(np.clip(frames / 2, 20, 100))
    usual = usual_horizon(traits)
    # A reward that is shaped to lead to success shows the way better than a young critic does.
    if traits.has_success:
        return min(8.0 + stalls, usual)
    grown = min(usual * (1 + at.iteration / 400), frames / 5, 100)
    return max(grown, min(usual * 2.0 ** max(at.shortsighted - 1, 0), max(frames / 2, usual)))


def usual_horizon(traits: Traits) -> float:
    """For shaped rewards, in frames."""
    brevity = max(_DECISION_SECONDS / traits.stride / (traits.decision_seconds or math.inf), 1)
    return float(np.clip(traits.frames / 2, 20, 50 * brevity))


def is_shortsighted(opening: Episodes, whole: Episodes) -> bool:
    """Whether a policy earns at a far higher rate within its horizon than over a whole episode."""
    early, overall = (each.returns.sum() / each.steps.sum() for each in (opening, whole))
    return bool(early - overall > 0.75 * max(abs(early), abs(overall)))


def has_matched(score: Score, at: Position) -> bool:
    """The less that a teacher leaves to gain, the closer it must be copied first."""
    if math.isnan(at.teacher_rate):
        return score.mean_return >= at.teacher_return - 0.1 * abs(at.teacher_return)
    return (score.success_rate or 0) >= at.teacher_rate - 0.02 - (1 - at.teacher_rate) / 3


def _stalls(history: Sequence[RoundResult]) -> tuple[int, int]:
    """The rounds since the last gain, and all those without one."""
    best: Score | None = None
    stalled = stalls = 0
    for score in filter(None, (each.validation for each in history)):
        if best is None or _gains(score, best):
            best, stalled = score, 0
        else:
            stalled, stalls = stalled + 1, stalls + 1
    return stalled, stalls


def _gains(score: Score, best: Score) -> bool:
    if more := (score.success_rate or 0) - (best.success_rate or 0):
        return more > 0
    return score.mean_return - best.mean_return > _GAIN * abs(best.mean_return)
