"""The plots of a run, from the same points that TensorBoard shows."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cil_runtime.visual.canvas import GREY, draw_plot
from cil_runtime.visual.page import Plot

Curves = Mapping[str, Sequence[tuple[int, float]]]

_MAX_POINTS = 500
_MAX_MARKED = 30


class _Chart(NamedTuple):
    title: str
    caption: str
    legends: dict[str, str]
    """By TensorBoard tag."""
    percent: bool = False


_CHARTS = (
    _Chart(
        "Loss",
        "Validation is on stored scenes that were kept out of training.",
        {"training/loss": "training", "validation/loss": "validation"},
    ),
    _Chart(
        "Success while training",
        "Closed-loop, on validation scenes, which the evaluation doesn't use.",
        {"validation/success_rate": "validation"},
        percent=True,
    ),
    _Chart(
        "Return while training",
        "Closed-loop, on validation scenes, which the evaluation doesn't use.",
        {"validation/mean_return": "validation"},
    ),
    _Chart(
        "Terms of the loss",
        "Each term's mean, before weighting. Log densities can be negative.",
        {f"loss/{term}": term for term in ("actor", "branch", "critic", "quantile")},
    ),
    _Chart(
        "Mean absolute advantage",
        "Selection works when the rows that it keeps lie above those that it drops.",
        {f"selection/mean_absolute_advantage_{rows}": rows for rows in ("kept", "dropped")},
    ),
    _Chart("Gradient norm", "Before clipping.", {"training/gradient_norm": "norm"}),
    _Chart("Learning rate", "AdamW's step size.", {"training/learning_rate": "rate"}),
)


def plot_curves(curves: Curves, exported_step: int | None) -> list[Plot]:
    """A plot for each chart that the run has points for."""
    charts = [chart for chart in _CHARTS if chart.legends.keys() & curves.keys()]
    if "validation/success_rate" in curves:
        charts = [chart for chart in charts if "validation/mean_return" not in chart.legends]
    last = max((points[-1][0] for points in curves.values()), default=0)
    return [
        draw_plot(chart.title, chart.caption, partial(_draw, chart, curves, last, exported_step))
        for chart in charts
    ]


def _draw(chart: _Chart, curves: Curves, last: int, exported: int | None, figure: Figure) -> None:
    axes = figure.subplots()
    for tag, legend in chart.legends.items():
        if points := curves.get(tag):
            # Means of neighbours, so that the page doesn't grow with the length of the run.
            parts = np.array_split(np.array(points), min(len(points), _MAX_POINTS))
            steps, values = np.array([part.mean(axis=0) for part in parts]).T
            marker = "o" if len(steps) <= _MAX_MARKED else ""
            axes.plot(steps, values, label=legend, marker=marker, markersize=3.5)
    if exported is not None:
        axes.axvline(exported, color=GREY, linewidth=1, linestyle="--")
    if chart.percent:
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    elif axes.dataLim.ymin >= 0:
        axes.set_ylim(bottom=0)
    if len(chart.legends) > 1:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=4, borderaxespad=0)
    axes.set(xlabel="step", xlim=(0, 1.02 * last))
    axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=True))
