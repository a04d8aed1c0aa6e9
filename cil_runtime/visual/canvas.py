"""The style of every plot, and its way into a page."""

import io
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from cil_runtime.visual.page import Plot, data_uri

# Okabe and Ito's colours, which stay apart under colour blindness.
BLUE, ORANGE, GREEN, PINK, RED = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00"
GREY = "#7b8490"
TYPE_COLOURS = {
    "expert": ORANGE,
    "near_miss": BLUE,
    "wrong_choice": RED,
    "random": PINK,
    "no_op": GREY,
    "policy": GREEN,
    "previous": ORANGE,
}

_STYLE: Any = {
    "axes.edgecolor": "#c5cbd3",
    "axes.labelcolor": "#4b5563",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, PINK, RED, GREY]),
    "font.size": 9,
    "grid.color": "#eceff3",
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "xtick.color": "#4b5563",
    "ytick.color": "#4b5563",
    # With this and no date, the same data gives the same bytes.
    "svg.hashsalt": "cil",
    "text.parse_math": False,
}


def draw_plot(title: str, caption: str, draw: Callable[[Figure], None]) -> Plot:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(5.6, 3.0), layout="constrained")
        draw(figure)
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None})
    return Plot(title, caption, data_uri("image/svg+xml", file.getvalue()))
