"""Turns steps into the report's counters and gauges, and into points of the run's curves."""

from collections import defaultdict

from cil_runtime.feed.windows import Window
from cil_runtime.messages.metrics import COUNTER_KEYS
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.runs.curves import Point
from cil_runtime.training.learner import Update, mean_loss
from cil_runtime.training.loss import TERMS

STEPS_PER_POINT = 10

_SELECTION = {
    "groups": "selection_groups",
    "dropped": "selection_rows_dropped",
    "cross_sign_fallback": "selection_fallbacks.cross_sign",
    "zero_fallback": "selection_fallbacks.zero",
} | {name: f"selection_rows_kept.{name}" for name in ("oracle", "positive", "negative", "zero")}
_OBJECTIVES = {"actor": "actor", "critic": "critic", "branch": "branch_cloning"}


def tally(window: Window, *, seconds: float) -> dict[str, float]:
    """This rank's part of one step, under the same names on every rank."""
    selection = defaultdict(float, window.batch.selection)
    tallies = {
        "sampler_scenes": window.scene_ends,
        "sampler_resets": window.scene_starts,
        "sampler_frames": window.batch.frames,
        "sampler_padding_frames": window.padding,
        "sampler_wait_seconds": window.waited,
        "training_step_seconds": seconds,
    } | {counter: selection[name] for name, counter in _SELECTION.items()}
    for rows in ("kept", "dropped"):
        tallies[f"rows.{rows}"] = selection[rows]
        tallies[f"advantage.{rows}"] = selection[rows] * selection[f"mean_abs_advantage_{rows}"]
    return tallies


class Meter:
    """Counters move with every step. Gauges and curves are means over the latest few."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._recent: dict[str, float] = defaultdict(float)
        self._points: list[Point] = []
        self.loss: float | None = None

    def add(self, step: int, window: Window, update: Update) -> None:
        totals = update.totals
        self._reporter.count(
            {name: value for name, value in totals.items() if name in COUNTER_KEYS}
            | {f"sampler_units.{name}": totals[f"count.{t}"] for t, name in _OBJECTIVES.items()}
            | {"training_steps": 1}
        )
        own = {"steps": 1, "gradient_norm": update.gradient_norm, "rate": update.learning_rate}
        for name, value in (totals | own).items():
            self._recent[name] += value
        self._reporter.gauge({"sampler_imbalance_ratio": window.imbalance})
        if step % STEPS_PER_POINT == 0:
            self._close_point(step)

    def take_points(self, step: int) -> tuple[Point, ...]:
        """The points since the last call, ending at `step`."""
        if self._recent:
            self._close_point(step)
        points, self._points = tuple(self._points), []
        return points

    def _close_point(self, step: int) -> None:
        recent, self._recent = self._recent, defaultdict(float)
        self.loss = mean_loss(recent)
        gauges = {
            "training_loss": self.loss,
            "training_gradient_norm": recent["gradient_norm"] / recent["steps"],
        }
        if rows := recent["rows.kept"] + recent["rows.dropped"]:
            gauges["selection_keep_ratio"] = recent["rows.kept"] / rows
            for kind in ("kept", "dropped"):
                mean = recent[f"advantage.{kind}"] / max(recent[f"rows.{kind}"], 1)
                gauges[f"selection_mean_absolute_advantage.{kind}"] = mean
        self._reporter.gauge(gauges)

        values = {name.replace("_", "/", 1).replace(".", "_"): v for name, v in gauges.items()}
        values["training/learning_rate"] = recent["rate"] / recent["steps"]
        for term in TERMS:
            if recent[f"count.{term}"]:
                values[f"loss/{term}"] = recent[f"sum.{term}"] / recent[f"count.{term}"]
        self._points.append(Point(step=step, values=values))
