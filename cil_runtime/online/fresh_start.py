"""Whether to go on from a teacher's copy, or from nothing.

A copy inherits its teacher's way of moving, which may be a dead end, such as running on its back.
So new networks get one trial, and go on if they overtake the copy.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from cil_runtime.api.loop import RoundResult
from cil_runtime.loops.choice import best_of
from cil_runtime.online.plan import Plan
from cil_runtime.online.position import Position
from cil_runtime.online.traits import Traits

_TRIAL_STEPS = 32_000


def reconsidered(
    plan: Plan,
    traits: Traits,
    history: Sequence[RoundResult],
    begin: Callable[[], Position],
    at: Position,
) -> Position:
    """Where the next round starts. `begin` gives the first position of a loop without a teacher."""
    if at.copied:
        if best_of(history) is history[-1]:
            at.copied = None
        elif at.steps >= at.copied.steps + _TRIAL_STEPS:
            return replace(at.copied, steps=at.steps, defended=1)
    elif at.matched and not (at.afresh or at.defended or at.can_fail) and _can_tell(plan, traits):
        return replace(begin(), steps=at.steps, copied=at, afresh=1)
    return at


def _can_tell(plan: Plan, traits: Traits) -> bool:
    """New networks must have nobody else to copy, and a task that is soon learned.

    Elsewhere, and where episodes can fail, a trial would take too long to show anything.
    """
    is_led = plan.has_demonstrations or traits.has_expert or traits.base
    return (
        bool(plan.teacher) and traits.shaped and not (is_led or traits.costly or traits.has_success)
    )
