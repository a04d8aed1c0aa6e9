"""Turns steps into the report's counters and gauges, and into points of the run's curves."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from cil_runtime.feed.collation import Window
from cil_runtime.messages.metrics import COUNTER_KEYS
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.runs.curves import Point
from cil_runtime.training.learner import Update
from cil_runtime.training.terms import mean_loss, term_means

STEPS_PER_POINT = 10

_SELECTION = {
    "groups": "selection_groups",
    "dropped": "selection_rows_dropped",
    "cross_sign_fallback": "selection_fallbacks.cross_sign",
    "zero_fallback": "selection_fallbacks.zero",
} | {name: f"selection_rows_kept.{name}" for name in ("oracle", "positive", "negative", "zero")}


def tally(windows: Sequence[Window], slots: int) -> dict[str, float]:
    """This rank's part of one step, under the same names on every rank."""
    tallies: dict[str, float] = defaultdict(float)
    for window in windows:
        selection, counts = window.selection, window.batch.counts
        own = {
            "sampler_scenes": window.scene_ends,
            "sampler_resets": window.scene_starts,
            "sampler_frames": window.frames,
            "sampler_padding_frames": slots - window.frames,
            "sampler_units.actor": counts.actor,
            "sampler_units.critic": counts.critic,
            "sampler_units.branch_cloning": counts.branch,
        } | {counter: selection[name] for name, counter in _SELECTION.items()}
        for rows in ("kept", "dropped"):
            own[f"rows.{rows}"] = selection[rows]
            own[f"advantage.{rows}"] = selection[f"advantage_{rows}"]
        if images := window.batch.observations.images:
            own["sampler_pictures"] = sum(map(len, images.values())) if window.frames else 0
            own["sampler_decode_seconds"] = window.decode_seconds
        for name, value in own.items():
            tallies[name] += value
    return tallies


class Meter:
    """Counters move with every step. Gauges and curves are means over the latest few."""

    def __init__(self, reporter: Reporter, track: Callable[[Point], None]) -> None:
        self._reporter, self._track = reporter, track
        self._recent: dict[str, float] = defaultdict(float)
        self._points: list[Point] = []
        self.loss: float | None = None

    def add(self, step: int, update: Update) -> None:
        totals = update.totals
        self._reporter.count(
            {name: value for name, value in totals.items() if name in COUNTER_KEYS}
            | {"training_steps": 1}
        )
        own = {"steps": 1, "gradient_norm": update.gradient_norm, "rate": update.learning_rate}
        for name, value in (totals | own).items():
            self._recent[name] += value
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
        values |= {f"loss/{term}": mean for term, mean in term_means(recent)}
        self._points.append(Point(step=step, values=values))
        self._track(self._points[-1])
