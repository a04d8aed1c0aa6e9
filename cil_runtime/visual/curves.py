"""The plots of a run, from the same points that TensorBoard shows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cil_runtime.visual.canvas import COLOURS, Line, plot_lines
from cil_runtime.visual.page import Plot

Curves = Mapping[str, Sequence[tuple[int, float]]]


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
    last = max((points[-1][0] for points in curves.values()), default=0)
    plots = []
    for title, caption, legends, percent in _CHARTS:
        if "validation/mean_return" in legends and "validation/success_rate" in curves:
            continue
        lines = [
            Line(curves.get(tag, ()), colour, legend)
            for (tag, legend), colour in zip(legends.items(), COLOURS, strict=False)
        ]
        plots += plot_lines(
            title, caption, lines, "step", percent=percent, dashed_at=exported_step, last=last
        )
    return plots
