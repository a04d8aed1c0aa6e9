"""The page of a loop: its curve over rounds, and then the page of its best round's run."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.api.loop import RoundResult
from cil_runtime.formats.loops import stage_folder
from cil_runtime.loops.stored import Loop
from cil_runtime.visual.canvas import BLUE, GREEN, ORANGE, Line, Points, plot_lines
from cil_runtime.visual.page import Plot, render_page
from cil_runtime.visual.run import run_values

_MEASURES = {"success_rate": "Success", "mean_return": "Mean return"}


def loop_page(loop: Loop, location: Location, pictures: int | None = None) -> str:
    """The HTML of the report, with the best policy's rollouts of up to `pictures` tasks."""
    best, history = loop.record.best_round, loop.history
    if best is None:
        raise CilError(Reason.NOT_FOUND, f"the loop at {loop.store.uri} has finished no round yet")
    values: dict[str, Any] = run_values(location.child(stage_folder(best, "run")), pictures) | {
        "uri": loop.store.uri,
        "settings": loop.record.identity.to_json(),
    }
    return render_page(
        "loop.html",
        **values,
        identity=loop.record.identity,
        best=best,
        history=history,
        steps=list(accumulate(each.simulator_steps or 0 for each in history)),
        round_plots=_plots(history, best),
    )


def _plots(history: Sequence[RoundResult], best: int) -> list[Plot]:
    caption = "The dashed line is the best round, which was chosen on the validation scenes."
    plots = []
    for measure, title in _MEASURES.items():
        lines = [
            Line(_points(history, "evaluation", measure), BLUE, "evaluation"),
            Line(_points(history, "validation", measure), GREEN, "validation"),
            Line(_points(history, "evaluation", f"expert_{measure}"), ORANGE, "expert"),
        ]
        percent = measure == "success_rate"
        plots += plot_lines(
            f"{title} by round", caption, lines, "round", percent=percent, dashed_at=best
        )
    return plots


def _points(history: Sequence[RoundResult], scenes: str, measure: str) -> Points:
    return [(each.round, getattr(getattr(each, scenes), measure, None)) for each in history]
