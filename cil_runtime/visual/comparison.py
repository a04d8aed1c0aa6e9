"""The page of `cil compare`: rows of runs side by side, overall, by task and while training."""

from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean

import yaml
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cil_runtime.formats.results import StoredScore
from cil_runtime.runs.record import Validation
from cil_runtime.visual.canvas import BLUE, GREEN, GREY, ORANGE, PINK, RED, draw_plot
from cil_runtime.visual.page import Plot, render_page
from cil_runtime.visual.pooling import Comparison, NamedRun, Row, describe_settings

_COLOURS = (BLUE, ORANGE, GREEN, PINK, RED, GREY)
_Points = list[tuple[int, float]]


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
        settings=yaml.safe_dump(
            {r.uri: (r.loop.identity if r.loop else r.record.recipe).to_json() for r in firsts},
            sort_keys=False,
            allow_unicode=True,
        ),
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
            (_colour(place), points)
            for place, row in enumerate(rows)
            for run in row.runs
            if bool(stored[run.uri].loop) == (kind == "loop")
            and (points := _validations(stored[run.uri], by_success))
        ]
        if lines:
            caption = f"One line for each {kind}, closed-loop on validation scenes."
            draw = partial(_draw_lines, lines, unit, by_success)
            plots.append(draw_plot(f"{what} by {unit}", caption, draw))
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
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def _validations(run: NamedRun, by_success: bool) -> _Points:
    checks: Sequence[tuple[int, StoredScore | Validation]]
    if run.loop:
        checks = [(each.round, each.validation) for each in run.loop.history if each.validation]
    else:
        checks = [(each.step, each) for each in run.record.validations]
    values = [(at, each.success_rate if by_success else each.mean_return) for at, each in checks]
    return [(at, value) for at, value in values if value is not None]


def _draw_lines(
    lines: Sequence[tuple[str, _Points]], unit: str, by_success: bool, figure: Figure
) -> None:
    axes = figure.subplots()
    for colour, points in lines:
        axes.plot(*zip(*points, strict=True), "o-", color=colour, markersize=3, linewidth=1)
    axes.set_xlabel(unit)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=True))
    if by_success:
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def _colour(place: int) -> str:
    return _COLOURS[place % len(_COLOURS)]
