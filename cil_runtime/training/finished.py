"""What is checked before a finished run's stored result is given out again."""

import logging

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.evaluation.unchanged import Progress, compare_with_summary, require_same_episodes
from cil_runtime.model.store import read_policy, save_policy, stored_digest
from cil_runtime.runs.checkpoint import chosen_policy
from cil_runtime.runs.record import Run, RunRecord
from cil_runtime.storage import Store

log = logging.getLogger(__name__)


def confirm_result(run: Run, progress: Progress = lambda done, total: None) -> None:
    """Make sure that the policy is there, and that the simulator still gives its evaluation."""
    _ensure_exported(run.store, run.record)
    if (evaluation := run.record.result.evaluation) is None:
        return
    policy = read_policy(run.store)
    if episodes := run.episode_log():
        require_same_episodes(run.store.uri, policy, episodes, progress)
    else:
        compare_with_summary(run.store.uri, policy, evaluation, progress)


def _ensure_exported(store: Store, record: RunRecord) -> None:
    """Export a finished run's policy again if it is gone, damaged or another."""
    try:
        if stored_digest(store) == record.result.weights_digest:
            return
        problem = f"{store.uri} holds a policy that isn't its own"
    except CilError as error:
        if error.reason not in {Reason.NOT_FOUND, Reason.DAMAGED_DATA}:
            raise
        gone = error.reason is Reason.NOT_FOUND
        problem = f"the policy of {store.uri} is gone" if gone else error.message
    try:
        policy = chosen_policy(store, record)
    except CilError as error:
        message = f"{problem}, and it can't be exported again: {error}"
        raise CilError(error.reason, message) from error
    if policy.weights_digest != record.result.weights_digest:
        message = f"{problem}, and its checkpoint now gives another weightsDigest"
        raise CilError(Reason.DAMAGED_DATA, message)
    log.warning("%s; exporting it again", problem)
    save_policy(policy, store)
