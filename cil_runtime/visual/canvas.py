"""The style of every plot, its way into a page, and the plot of lines that most pages have."""

import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cil_runtime.visual.page import Plot, data_uri

# Okabe and Ito's colours, which stay apart under colour blindness.
BLUE, ORANGE, GREEN, PINK, RED = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00"
GREY = "#7b8490"
COLOURS = (BLUE, ORANGE, GREEN, PINK, RED, GREY)
TYPE_COLOURS = {
    "expert": ORANGE,
    "near_miss": BLUE,
    "wrong_choice": RED,
    "random": PINK,
    "no_op": GREY,
    "policy": GREEN,
    "previous": ORANGE,
}

_MAX_POINTS = 500
_MAX_MARKED = 30
_STYLE: Any = {
    "axes.edgecolor": "#c5cbd3",
    "axes.labelcolor": "#4b5563",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "font.size": 9,
    "grid.color": "#eceff3",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 3.5,
    "xtick.color": "#4b5563",
    "ytick.color": "#4b5563",
    # With this and no date, the same data gives the same bytes.
    "svg.hashsalt": "cil",
    "text.parse_math": False,
}


Points = Sequence[tuple[int, float | None]]
"""Values by step or by round. Those that are None are passed over."""


class Line(NamedTuple):
    points: Points
    colour: str
    label: str | None = None

    @property
    def known(self) -> list[tuple[int, float]]:
        return [(at, value) for at, value in self.points if value is not None]


def draw_plot(title: str, caption: str, draw: Callable[[Figure], None]) -> Plot:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(5.6, 3.0), layout="constrained")
        draw(figure)
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None})
    return Plot(title, caption, data_uri("image/svg+xml", file.getvalue()))


def plot_lines(
    title: str,
    caption: str,
    lines: Sequence[Line],
    unit: str,
    *,
    percent: bool,
    dashed_at: int | None = None,
    last: int | None = None,
) -> list[Plot]:
    """One plot, or none if no line has a value. It ends at `last`, or else with the lines."""
    lines = [line for line in lines if line.known]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for line in lines:
            # Means of neighbours, so that the page doesn't grow with the length of a run.
            parts = np.array_split(np.array(line.known), min(len(line.known), _MAX_POINTS))
            at, values = np.array([part.mean(axis=0) for part in parts]).T
            marker = "o" if len(at) <= _MAX_MARKED else ""
            axes.plot(at, values, color=line.colour, label=line.label, marker=marker)
        if dashed_at is not None:
            axes.axvline(dashed_at, color=GREY, linewidth=1, linestyle="--")
        if percent:
            show_percent(axes)
        elif axes.dataLim.ymin >= 0:
            axes.set_ylim(bottom=0)
        if any(line.label for line in lines):
            axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=4, borderaxespad=0)
        axes.set(xlabel=unit, xlim=(0, 1.02 * last if last else None))
        axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=True))

    return [draw_plot(title, caption, draw)] if lines else []


def show_percent(axes: Axes) -> None:
    axes.set_ylim(-0.03, 1.03)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
