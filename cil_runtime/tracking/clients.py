"""One run in each tracker, which every attempt finds again by its key."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cil_runtime.runs.curves import Point
from cil_runtime.tracking.live import TrackedRun

_WANDB_SECONDS = 15


class Mlflow:
    def __init__(self, run: TrackedRun) -> None:
        from mlflow import MlflowClient
        from mlflow.entities import Param

        settings = run.settings.mlflow
        assert settings is not None
        client = self._client = MlflowClient(settings.uri)
        known = client.get_experiment_by_name(settings.experiment)
        experiment = known.experiment_id if known else client.create_experiment(settings.experiment)
        found = client.search_runs([experiment], f"tags.`cil.key` = '{run.key}'", max_results=1)
        tags = {"cil.key": run.key, "cil.uri": run.uri}
        own = found[0] if found else client.create_run(experiment, tags=tags, run_name=run.name)
        self._id = own.info.run_id
        client.update_run(self._id, status="RUNNING")
        parameters = [Param(name[:250], str(value)) for name, value in _flat(run.parameters)]
        client.log_batch(self._id, params=parameters)

    def send(self, points: Sequence[Point]) -> None:
        from mlflow.entities import Metric

        metrics = [
            Metric(_mlflow_name(tag), value, int(1000 * point.wall_time), point.step)
            for point in points
            for tag, value in point.values.items()
        ]
        self._client.log_batch(self._id, metrics)

    def finish(self, succeeded: bool) -> None:
        self._client.set_terminated(self._id, "FINISHED" if succeeded else "FAILED")


class Wandb:
    def __init__(self, run: TrackedRun) -> None:
        import wandb

        settings = run.settings.wandb
        assert settings is not None
        server: dict[str, Any] = {"base_url": settings.uri.rstrip("/")} if settings.uri else {}
        # What W&B would capture is this small process, and not the training.
        quiet = {"console": "off", "disable_git": True, "x_disable_meta": True}
        for number in itertools.count(1):
            try:
                self._run = wandb.init(
                    project=settings.project,
                    entity=settings.entity,
                    id=run.key if number == 1 else f"{run.key}-{number}",
                    name=run.name,
                    notes=run.uri,
                    config=run.parameters,
                    resume="allow",
                    # W&B repeats a refused request until this timeout, and only then says why.
                    settings=wandb.Settings(
                        **server | quiet, x_disable_stats=True, init_timeout=_WANDB_SECONDS
                    ),
                )
                break
            except Exception as error:
                # The id of a deleted run is refused for ever.
                if not re.search("previously created and deleted|ID .* is in use", str(error)):
                    raise
        # W&B's own step may only rise, and a resumed run goes back to its checkpoint.
        self._run.define_metric("*", step_metric="step")

    def send(self, points: Sequence[Point]) -> None:
        for point in points:
            self._run.log({"step": point.step, **point.values})

    def finish(self, succeeded: bool) -> None:
        self._run.finish(exit_code=0 if succeeded else 1)


def _mlflow_name(tag: str) -> str:
    """One name that MLflow refuses would fail every batch. It must also be a tidy path."""
    parts = re.sub(r"[^\w./ -]", "_", tag)[:250].split("/")
    return "/".join(part.rstrip(". ") or "_" for part in parts)


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings by their dotted names. `options` may have any keys, so it stays whole."""
    for name, value in values.items():
        if isinstance(value, dict) and name != "options":
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value
