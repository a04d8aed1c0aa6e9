"""The plots of a run, from the same points that TensorBoard shows."""

from collections.abc import Mapping, Sequence

from cil_runtime.visual.canvas import COLOURS, Line, plot_lines
from cil_runtime.visual.page import Plot

_CLOSED_LOOP = "Closed-loop, on validation scenes, which the evaluation doesn't use."


def plot_curves(
    curves: Mapping[str, Sequence[tuple[int, float]]], exported_step: int | None
) -> list[Plot]:
    """A plot for each chart that the run has points for."""
    last = max((points[-1][0] for points in curves.values()), default=0)

    def chart(title: str, caption: str, **tags: str) -> list[Plot]:
        """`tags` are TensorBoard's, by the name of their line."""
        lines = [
            Line(curves.get(tag, ()), colour, name)
            for (name, tag), colour in zip(tags.items(), COLOURS, strict=False)
        ]
        percent = "validation/success_rate" in tags.values()
        return plot_lines(
            title, caption, lines, "step", percent=percent, dashed_at=exported_step, last=last
        )

    return [
        *chart(
            "Loss",
            "Validation is on stored scenes that were kept out of training.",
            training="training/loss",
            validation="validation/loss",
        ),
        *(
            chart("Success while training", _CLOSED_LOOP, validation="validation/success_rate")
            or chart("Return while training", _CLOSED_LOOP, validation="validation/mean_return")
        ),
        *chart(
            "Terms of the loss",
            "Each term's mean, before weighting. Log densities can be negative.",
            **{term: f"loss/{term}" for term in ("actor", "branch", "critic", "quantile")},
        ),
        *chart(
            "Mean absolute advantage",
            "Selection works when the rows that it keeps lie above those that it drops.",
            **{rows: f"selection/mean_absolute_advantage_{rows}" for rows in ("kept", "dropped")},
        ),
        *chart("Gradient norm", "Before clipping.", norm="training/gradient_norm"),
        *chart("Learning rate", "AdamW's step size.", rate="training/learning_rate"),
    ]
