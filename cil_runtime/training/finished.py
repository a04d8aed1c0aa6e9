"""What is checked before a finished run's stored result is given out again."""

from cil_runtime.evaluation.unchanged import Progress, compare_with_summary, require_same_episodes
from cil_runtime.model.store import read_policy
from cil_runtime.runs.record import Run
from cil_runtime.training.export import ensure_exported


def confirm_result(run: Run, progress: Progress = lambda done, total: None) -> None:
    """Make sure that the policy is there, and that the simulator still gives its evaluation."""
    ensure_exported(run.store, run.record)
    if (evaluation := run.record.result.evaluation) is None:
        return
    policy = read_policy(run.store)
    if episodes := run.episode_log():
        require_same_episodes(run.store.uri, policy, episodes, progress)
    else:
        compare_with_summary(run.store.uri, policy, evaluation, progress)
