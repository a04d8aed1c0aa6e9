"""The lines that `cil run` prints for a finished resource."""

from cil_runtime.api.loop import LoopStatus
from cil_runtime.api.resources import AnyResource
from cil_runtime.api.results import Score
from cil_runtime.api.status import DatasetStatus, Phase
from cil_runtime.visual.tables import baseline_sentence


def summarise(resource: AnyResource) -> str:
    """A few lines on the result, or nothing for a resource that has none."""
    status = resource.status
    if status is None or status.phase is not Phase.SUCCEEDED:
        return ""
    if isinstance(status, DatasetStatus):
        lines = [
            f"{status.scenes:,} scenes, {status.groups:,} groups, {status.records:,} records",
            f"stored in {resource.spec.storage.uri}",
        ]
    else:
        work = (
            f"{status.round} round(s), of which round {status.best_round} is the best"
            if isinstance(status, LoopStatus)
            else f"{status.step:,} steps"
        )
        lines = [work, f"policy in {status.policy_uri}"]
        if evaluation := status.evaluation:
            lines.append(_score(evaluation))
            if evaluation.stale:
                lines.append(f"that score is stale: {evaluation.stale}")
            if len(evaluation.tasks) > 1:
                lines += [f"  {task}: {_score(score)}" for task, score in evaluation.tasks.items()]
        if isinstance(status, LoopStatus) and status.baseline:
            lines.append(baseline_sentence(status.baseline))
    return f"{resource.key}: " + "\n  ".join(lines) + "\n"


def _score(score: Score) -> str:
    scenes = f"on {score.episodes:,} held-out scenes"
    if score.one_start:
        scenes = "on the task's only start, which is not held out"
    if score.success_rate is None:
        return f"mean return {score.mean_return:.4g} {scenes}"
    expert = (
        "" if score.expert_success_rate is None else f" (expert {score.expert_success_rate:.0%})"
    )
    return f"success rate {score.success_rate:.0%} {scenes}{expert}"
