"""The page of a loop: its curve over rounds, and then the page of its best round's run."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import yaml
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.api.loop import RoundResult
from cil_runtime.formats.loops import stage_folder
from cil_runtime.loops.stored import Loop
from cil_runtime.visual.canvas import BLUE, GREEN, GREY, ORANGE, draw_plot
from cil_runtime.visual.page import Plot, render_page
from cil_runtime.visual.run import run_values

_MEASURES = {"success_rate": "Success", "mean_return": "Mean return"}


def loop_page(loop: Loop, location: Location, pictures: int | None = None) -> str:
    """The HTML of the report, with the best policy's rollouts of up to `pictures` tasks."""
    best, history = loop.record.best_round, loop.history
    if best is None:
        raise CilError(Reason.NOT_FOUND, f"the loop at {loop.store.uri} has finished no round yet")
    values = run_values(location.child(stage_folder(best, "run")), pictures) | {
        "uri": loop.store.uri,
        "settings": yaml.safe_dump(loop.record.identity.to_json(), sort_keys=False),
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
    return [
        draw_plot(f"{title} by round", caption, partial(_draw, history, best, measure))
        for measure, title in _MEASURES.items()
        if _points(history, "evaluation", measure) or _points(history, "validation", measure)
    ]


def _points(history: Sequence[RoundResult], scenes: str, measure: str) -> dict[int, float]:
    values = {each.round: getattr(getattr(each, scenes), measure, None) for each in history}
    return {number: value for number, value in values.items() if value is not None}


def _draw(history: Sequence[RoundResult], best: int, measure: str, figure: Figure) -> None:
    axes = figure.subplots()
    lines = [
        ("evaluation", BLUE, _points(history, "evaluation", measure)),
        ("validation", GREEN, _points(history, "validation", measure)),
        ("expert", ORANGE, _points(history, "evaluation", f"expert_{measure}")),
    ]
    for label, colour, points in lines:
        if points:
            axes.plot(list(points), list(points.values()), ".-", color=colour, label=label)
    axes.axvline(best, color=GREY, linestyle="--", linewidth=1)
    axes.set_xlabel("round")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()
    if measure == "success_rate":
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
