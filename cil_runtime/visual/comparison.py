"""The page of `cil compare`: rows of runs side by side, overall, by task and while training."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cil_runtime.visual.canvas import COLOURS, Line, Points, draw_plot, plot_lines, show_percent
from cil_runtime.visual.page import render_page
from cil_runtime.visual.pooling import NamedRun, describe_settings
from cil_runtime.visual.tables import Facts


def comparison_page(comparison: Facts, runs: Sequence[NamedRun]) -> str:
    stored = {run.uri: run for run in runs}
    rows = [
        row | {"place": str(place), "colour": colour, "described": list(describe_settings(row))}
        for (place, row), colour in zip(enumerate(comparison["rows"], 1), cycle(COLOURS))
    ]
    by_success = all("successRate" in row for row in rows)
    what, measure = ("Success", "successRate") if by_success else ("Return", "meanReturn")
    caption = "On held-out scenes. The bar is the row's mean, and the line its 95% interval."
    plots = [draw_plot(f"{what} of each seed", caption, partial(_draw_seeds, rows, measure))]
    for unit, kind in (("step", "run"), ("round", "loop")):
        lines = [
            Line(_validations(stored[run["uri"]], measure), row["colour"])
            for row in rows
            for run in row["runs"]
            if bool(stored[run["uri"]].loop) == (kind == "loop")
        ]
        caption = f"One line for each {kind}, closed-loop on validation scenes."
        plots += plot_lines(f"{what} by {unit}", caption, lines, unit, percent=by_success)
    return render_page(
        "comparison.html",
        uri=", ".join(row["name"] for row in rows[:3]) + (", ..." if rows[3:] else ""),
        rows=rows,
        warnings=comparison["warnings"],
        stored=stored,
        tasks=list(dict.fromkeys(task for row in rows for task in row["tasks"])),
        plots=plots,
        settings={row["name"]: stored[row["runs"][0]["uri"]].settings for row in rows},
    )


def _draw_seeds(rows: Sequence[Facts], measure: str, figure: Figure) -> None:
    axes = figure.subplots()
    for at, row in enumerate(rows, 1):
        values, colour = [run[measure] for run in row["runs"]], row["colour"]
        if interval := row.get("successInterval" if measure == "successRate" else "returnInterval"):
            axes.vlines(at, interval[0], interval[1], color=colour, linewidth=1)
        axes.hlines(row[measure], at - 0.2, at + 0.2, color=colour, linewidth=2.5)
        # Side by side, so that equal results don't hide each other.
        across = [at + 0.3 * ((n + 0.5) / len(values) - 0.5) for n in range(len(values))]
        axes.plot(across, values, "o", color=colour, markersize=4, alpha=0.7)
    axes.set(xlabel="row", xlim=(0.4, len(rows) + 0.6))
    axes.xaxis.set_major_locator(MaxNLocator(20, integer=True, min_n_ticks=1))
    axes.xaxis.grid(False)
    if measure == "successRate":
        show_percent(axes)


def _validations(run: NamedRun, measure: str) -> Points:
    if run.loop:
        return [(r.round, r.to_json().get("validation", {}).get(measure)) for r in run.loop.history]
    return [(each.step, each.to_json().get(measure)) for each in run.record.validations]
