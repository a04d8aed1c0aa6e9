"""Turns steps into the report's counters and gauges, and into points of the run's curves."""

from collections.abc import Callable

from cil_runtime.reporting.reporter import Reporter
from cil_runtime.runs.curves import Point
from cil_runtime.training.totals import Totals

STEPS_PER_POINT = 10

# The report's name for each of a step's totals.
_COUNTERS = {
    "steps": "training_steps",
    "step_seconds": "training_step_seconds",
    "starts": "sampler_resets",
    "ends": "sampler_scenes",
    "padding": "sampler_padding_frames",
    **{
        name: f"sampler_{name}" for name in ("frames", "pictures", "decode_seconds", "wait_seconds")
    },
    "actor": "sampler_units.actor",
    "critic": "sampler_units.critic",
    "branch": "sampler_units.branch_cloning",
    "groups": "selection_groups",
    **{name: f"selection_rows_kept.{name}" for name in ("oracle", "positive", "negative", "zero")},
    "dropped": "selection_rows_dropped",
    "cross_sign_fallback": "selection_fallbacks.cross_sign",
    "zero_fallback": "selection_fallbacks.zero",
}


class Meter:
    """Counters move with every step. Gauges and curves are means over the latest few."""

    def __init__(self, reporter: Reporter, track: Callable[[Point], None]) -> None:
        self._reporter, self._track = reporter, track
        self._recent = Totals()
        self._points: list[Point] = []
        self.loss: float | None = None

    def add(self, step: int, totals: Totals) -> None:
        self._reporter.count({_COUNTERS[n]: value for n, value in totals.items() if n in _COUNTERS})
        self._recent.add(totals)
        if step % STEPS_PER_POINT == 0:
            self._close_point(step)

    def take_points(self, step: int) -> tuple[Point, ...]:
        """The points since the last call, ending at `step`."""
        if self._recent:
            self._close_point(step)
        points, self._points = tuple(self._points), []
        return points

    def _close_point(self, step: int) -> None:
        recent, self._recent = self._recent, Totals()
        self.loss = recent.loss
        gauges = {
            "training_loss": self.loss,
            "training_gradient_norm": recent["gradient_norm"] / recent["steps"],
        }
        if rows := recent["kept"] + recent["dropped"]:
            gauges["selection_keep_ratio"] = recent["kept"] / rows
            for kind in ("kept", "dropped"):
                mean = recent[f"advantage_{kind}"] / max(recent[kind], 1)
                gauges[f"selection_mean_absolute_advantage.{kind}"] = mean
        self._reporter.gauge(gauges)

        values = {name.replace("_", "/", 1).replace(".", "_"): v for name, v in gauges.items()}
        values["training/learning_rate"] = recent["learning_rate"] / recent["steps"]
        values |= {f"loss/{term}": mean for term, mean in recent.means().items()}
        self._points.append(Point(step=step, values=values))
        self._track(self._points[-1])
