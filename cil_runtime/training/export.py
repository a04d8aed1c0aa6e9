"""The policy of a run: its chosen checkpoint, stored apart from all that only training needs."""

import logging

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.model import Policy, save_policy
from cil_runtime.model.store import stored_digest
from cil_runtime.runs.checkpoint import read_weights
from cil_runtime.runs.record import RunRecord
from cil_runtime.storage import Store

log = logging.getLogger(__name__)


def chosen_policy(store: Store, record: RunRecord) -> Policy:
    return Policy(*read_weights(store, record.chosen_checkpoint), record.provenance)


def ensure_exported(store: Store, record: RunRecord) -> None:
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
