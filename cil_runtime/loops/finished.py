"""What is checked before a finished run's stored result is given out again."""

import logging

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.evaluation.unchanged import Progress, why_stale
from cil_runtime.formats.loops import stage_folder
from cil_runtime.loops.stored import Loop
from cil_runtime.model.store import read_policy, save_policy, stored_digest
from cil_runtime.runs.checkpoint import chosen_policy
from cil_runtime.runs.record import RECORD_KEY, Run, RunRecord, parse_record
from cil_runtime.storage import Store

log = logging.getLogger(__name__)


def confirm_result(run: Run, progress: Progress = lambda done, total: None) -> str | None:
    """Make sure that the policy is there. If its stored evaluation is stale, say why."""
    _ensure_exported(run.store, run.record)
    if (evaluation := run.record.result.evaluation) is None:
        return None
    policy = read_policy(run.store)
    why = why_stale(run.store.uri, policy, evaluation.tasks, run.episode_log(), progress)
    return why and why[:2000]


def confirm_rounds(loop: Loop) -> None:
    """The best round's policy is a loop's result, and the latest one's drives the next round."""
    for number in sorted({loop.record.best_round or 0, len(loop.history)} - {0, *loop.stale}):
        run = loop.store.child(stage_folder(number, "run"))
        loop.stale[number] = confirm_result(Run(run, parse_record(run, run.read(RECORD_KEY))))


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
