"""What a loop does next, as a pure function. `cil run` and the operator both follow it."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from cil_runtime.api.loop import LoopStatus, RoundResult
from cil_runtime.api.resources import CILLoop, Key, Resource
from cil_runtime.api.results import Score
from cil_runtime.api.status import Cause, DatasetStatus, Phase, Status, StatusReason, TrainingStatus
from cil_runtime.loops.choice import best_of, share_done, why_finished
from cil_runtime.loops.rounds import build_round, recipe_version, rounds_kept, stage_keys
from cil_runtime.status.conditions import with_phase


class Expansion(NamedTuple):
    """Where a loop stands."""

    status: LoopStatus
    """With every finished round taken up. Its phase and conditions are still the old ones."""
    phase: Phase
    cause: Cause
    stage: Resource | None = None
    """The dataset or the run that should exist now, as it should be."""

    def status_at(self, generation: int, now: datetime) -> LoopStatus:
        status = with_phase(self.status, self.phase, self.cause, generation, now)
        return status.model_copy(update={"attempts": None, "latest_attempt": None})


def expand(loop: CILLoop, statuses: Mapping[Key, Status]) -> Expansion:
    """Carry on from `loop.status`, given the statuses of the later rounds' resources that exist.

    Raises `CilError` if the loop's settings make no valid round.
    """
    version = recipe_version(loop)
    status = (loop.status or LoopStatus()).model_copy(update={"recipe_version": version})
    while True:
        history = status.history or []
        number = len(history) + 1
        dataset, run = (statuses.get(key) for key in stage_keys(loop, number))
        if isinstance(dataset, DatasetStatus) and dataset.search:
            status = status.model_copy(update={"search": True})
        if isinstance(dataset, DatasetStatus) and dataset.tasks and version > 1:
            status = status.model_copy(update={"tasks": dataset.tasks})
        loop = loop.model_copy(update={"status": status})
        if isinstance(run, TrainingStatus) and run.phase is Phase.SUCCEEDED:
            status = _with_round(loop, status, dataset, run)
        elif not (dataset or run) and (why := why_finished(loop.spec, history)):
            return _finished(status, why)
        else:
            return _under_way(loop, status, number, dataset, run)


def _with_round(
    loop: CILLoop, status: LoopStatus, dataset: Status | None, run: TrainingStatus
) -> LoopStatus:
    counters = dataset.counters if dataset and dataset.counters else {}
    steps = counters.get("writer_simulator_steps")
    ended = run.conditions[0].last_transition_time if run.conditions else None
    result = RoundResult.model_validate(
        {
            **run.to_json(),
            "round": len(status.history or []) + 1,
            "simulatorSteps": None if steps is None else int(steps),
            "canFail": dataset.can_fail if isinstance(dataset, DatasetStatus) else None,
            "finishedAt": ended,
            "seconds": sum(each.active_seconds or 0 for each in (dataset, run) if each) or None,
        },
        extra="ignore",
    )
    history = with_pruned([*(status.history or []), result], rounds_kept(loop, result.round))
    status = status.model_copy(update={"history": history})
    if best_of(history).round != result.round:
        return status
    return status.model_copy(
        update={
            "best_round": result.round,
            "policy_uri": run.policy_uri,
            "weights_digest": run.weights_digest,
            "validation": result.validation,
            "evaluation": run.evaluation,
        }
    )


def with_pruned(history: list[RoundResult], keep: list[int] | None) -> list[RoundResult]:
    """Mark the rounds that are neither in `keep` nor the best. None keeps all."""
    if keep is None:
        return history
    kept = {*keep, best_of(history).round}
    return [
        each if each.round in kept else each.model_copy(update={"pruned": True}) for each in history
    ]


def _finished(status: LoopStatus, why: str) -> Expansion:
    message = f"{why}. The best policy, of round {status.best_round}, is at {status.policy_uri}"
    cause = Cause(reason=StatusReason.SUCCEEDED.value, message=message)
    return Expansion(at_round(status, len(status.history or [])), Phase.SUCCEEDED, cause)


def _under_way(
    loop: CILLoop, status: LoopStatus, number: int, dataset: Status | None, run: Status | None
) -> Expansion:
    stages = build_round(loop, number)
    training = run is not None or (dataset is not None and dataset.phase is Phase.SUCCEEDED)
    stage: Resource = stages.run if training else stages.dataset
    own = run if training else dataset
    done = share_done(loop.spec, status.history or [], training / 2)
    status = at_round(status, number, done)
    of = f" of {loop.spec.rounds}" if loop.spec.rounds else ""
    phase, cause = _standing(loop, f"Round {number}{of}: {stage.key}", own)
    if phase is Phase.PENDING and done:
        phase = Phase.RUNNING
    return Expansion(status, phase, cause, None if loop.spec.suspend and not own else stage)


def _standing(loop: CILLoop, title: str, stage: Status | None) -> tuple[Phase, Cause]:
    """A loop takes its phase and its reason from the stage under way."""
    if loop.spec.suspend and (stage is None or stage.phase is Phase.SUSPENDED):
        reason = StatusReason.SUSPENDED.value
        return Phase.SUSPENDED, Cause(reason=reason, message="spec.suspend is set.")
    if stage is None or stage.phase is None or not stage.conditions:
        reason = StatusReason.STARTING.value
        return Phase.PENDING, Cause(reason=reason, message=f"{title} is starting.")
    ready = stage.conditions[0]
    return stage.phase, Cause(reason=ready.reason, message=f"{title}: {ready.message}")


def at_round(status: LoopStatus, number: int, done: float | None = None) -> LoopStatus:
    """With the gauges of its finished rounds, and `done` as its progress."""
    history = status.history or []
    gauges = (status.gauges or {}) | {
        "loop_finished_rounds": len(history),
        "loop_simulator_steps": sum(each.simulator_steps or 0 for each in history),
    }
    if history:
        best = best_of(history)
        gauges["loop_best_round"] = best.round
        gauges |= _readings("latest", history[-1].validation) | _readings("best", best.validation)
    gauges |= _readings("baseline", status.baseline)
    changes: dict[str, object] = {"round": number, "gauges": gauges}
    if done is not None:
        done = min(done, 1.0)
        changes |= {"progress": f"{int(100 * done + 1e-9)}%", "progress_ratio": done}
    return status.model_copy(update=changes)


def _readings(which: str, score: Score | None) -> dict[str, float]:
    if score is None:
        return {}
    values = {"loop_mean_return": score.mean_return, "loop_success_ratio": score.success_rate}
    return {f"{name}.{which}": value for name, value in values.items() if value is not None}
