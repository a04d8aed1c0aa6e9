"""The page of `cil compare`: rows of runs side by side, overall, by task and while training."""

from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cil_runtime.formats.results import StoredScore
from cil_runtime.runs.record import Validation
from cil_runtime.visual.canvas import COLOURS, Line, Points, draw_plot, plot_lines, show_percent
from cil_runtime.visual.page import Plot, render_page
from cil_runtime.visual.pooling import Comparison, NamedRun, Row, describe_settings


def comparison_page(comparison: Comparison, runs: Sequence[NamedRun]) -> str:
    rows, stored = comparison.rows, {run.uri: run for run in runs}
    firsts = [stored[row.runs[0].uri] for row in rows]
    count = sum(len(row.runs) for row in rows)
    return render_page(
        "comparison.html",
        uri=f"{count} run{'s' * (count != 1)} in {len(rows)} row{'s' * (len(rows) != 1)}",
        comparison=comparison,
        stored=stored,
        colours=[_colour(place) for place in range(len(rows))],
        described=[describe_settings(row.settings) for row in rows],
        tasks=list(dict.fromkeys(task for row in rows for task in row.tasks)),
        plots=_plots(comparison, stored),
        settings={
            r.uri: (r.loop.identity if r.loop else r.record.recipe).to_json() for r in firsts
        },
    )


def _plots(comparison: Comparison, stored: Mapping[str, NamedRun]) -> list[Plot]:
    rows = comparison.rows
    by_success = all(row.success_rate is not None for row in rows)
    what = "Success" if by_success else "Return"
    plots = [
        draw_plot(
            f"{what} of each seed",
            "On held-out scenes. The bar is the row's mean, and the line its 95% interval.",
            partial(_draw_seeds, rows, by_success),
        )
    ]
    for unit, kind in (("step", "run"), ("round", "loop")):
        lines = [
            Line(_validations(stored[run.uri], by_success), _colour(place))
            for place, row in enumerate(rows)
            for run in row.runs
            if bool(stored[run.uri].loop) == (kind == "loop")
        ]
        caption = f"One line for each {kind}, closed-loop on validation scenes."
        plots += plot_lines(f"{what} by {unit}", caption, lines, unit, percent=by_success)
    return plots


def _draw_seeds(rows: Sequence[Row], by_success: bool, figure: Figure) -> None:
    axes = figure.subplots()
    for place, row in enumerate(rows):
        values = [(run.success_rate or 0.0) if by_success else run.mean_return for run in row.runs]
        colour, at = _colour(place), place + 1
        if interval := row.success_interval if by_success else row.return_interval:
            axes.vlines(at, interval[0], interval[1], color=colour, linewidth=1)
        axes.hlines(fmean(values), at - 0.2, at + 0.2, color=colour, linewidth=2.5)
        # Side by side, so that equal results don't hide each other.
        across = [at + 0.3 * ((n + 0.5) / len(values) - 0.5) for n in range(len(values))]
        axes.plot(across, values, "o", color=colour, markersize=4, alpha=0.7)
    axes.set(xlabel="row", xlim=(0.4, len(rows) + 0.6))
    axes.xaxis.set_major_locator(MaxNLocator(20, integer=True, min_n_ticks=1))
    axes.xaxis.grid(False)
    if by_success:
        show_percent(axes)


def _validations(run: NamedRun, by_success: bool) -> Points:
    checks: Sequence[tuple[int, StoredScore | Validation]]
    if run.loop:
        checks = [(each.round, each.validation) for each in run.loop.history if each.validation]
    else:
        checks = [(each.step, each) for each in run.record.validations]
    return [(at, each.success_rate if by_success else each.mean_return) for at, each in checks]


def _colour(place: int) -> str:
    return COLOURS[place % len(COLOURS)]
