"""Reconciles a loop in stages, which has no attempts of its own: it owns datasets and runs.

Each pass reads only the round under way. Status holds the finished ones, so their resources may go.
"""

from cil_operator.decisions.facts import because
from cil_operator.decisions.summary import ROUTINE, finished_rounds
from cil_operator.fleet import Entry, Fleet
from cil_operator.kube import ApiError, Kube
from cil_operator.launch import refusal
from cil_operator.manifests.stage import DIGEST_ANNOTATION, build_stage, updated_stage
from cil_operator.owner import RESOURCE_KINDS, RETRY_ANNOTATION, Address, Manifest, is_owned_by
from cil_operator.reconcile import read_status
from cil_operator.recorder import Recorder, whole_seconds_now
from cil_runtime.api.errors import Reason
from cil_runtime.api.loop import LoopStatus
from cil_runtime.api.resources import CILLoop, Key, Resource
from cil_runtime.api.status import Cause, Phase, Status, StatusReason
from cil_runtime.loops.expansion import Expansion, expand
from cil_runtime.loops.rounds import stage_keys
from cil_runtime.status.conditions import reason_of

# A stage wakes its loop only when its phase or reason changes, so its message is polled.
_REFRESH_SECONDS = 20
# Every stage passes through these, and has Events of its own for them.
_UNANNOUNCED = ROUTINE - {StatusReason.SUSPENDED, StatusReason.SUCCEEDED}


class LoopReconciler:
    """Safe to share between threads, as long as no two have the same loop."""

    def __init__(self, kube: Kube, fleet: Fleet, recorder: Recorder) -> None:
        self._kube = kube
        self._fleet = fleet
        self._recorder = recorder

    def reconcile(
        self, address: Address, body: Manifest, loop: CILLoop, stale: Cause | None
    ) -> float | None:
        """Returns the seconds until the next pass, or None if only an edit calls for one.

        While `stale` says what the CRD lacks, no stage is made or changed.
        """
        old = loop.status or LoopStatus()
        keys = list(stage_keys(loop, len(old.history or []) + 1))
        # Entered before the stages are read, so that no change of theirs goes unnoticed.
        self._fleet[address] = Entry(old, keys)
        found = {key: stage for key in keys if (stage := self._get(address.namespace, key))}
        own = {key: stage for key, stage in found.items() if _owns(body, stage)}
        expansion = expand(loop, {key: _status_of(stage) for key, stage in own.items()})
        new = expansion.status
        # The recipe's version and each finished round are written down before anything follows.
        moved_on = (new.recipe_version, new.history) != (old.recipe_version, old.history)
        if stale:
            expansion, moved_on = Expansion(old, Phase.PENDING, stale), False
        elif moved_on:
            self._prune(body, loop, old, new)
        elif expansion.stage:
            existing = found.get(expansion.stage.key)
            outcome = self._ensure(body, expansion.stage, existing)
            if isinstance(outcome, Cause):
                phase = Phase.FAILED if outcome.reason == Reason.INVALID_SETTINGS else Phase.PENDING
                expansion = Expansion(new, phase, outcome)
            elif outcome and existing:
                # The status that was read is of the stage before this change.
                return 0
        self._fleet[address] = Entry(self._record(body, old, expansion), keys)
        if moved_on:
            return 0
        return _REFRESH_SECONDS if expansion.phase in (Phase.PENDING, Phase.RUNNING) else None

    def _ensure(self, body: Manifest, stage: Resource, existing: Manifest | None) -> bool | Cause:
        """Whether the stage had to be made or changed, or else why it can't be."""
        kind, wanted = RESOURCE_KINDS[stage.kind], build_stage(body, stage)
        try:
            if existing is None:
                self._kube.create(kind, wanted)
            elif not _owns(body, existing):
                message = f"{stage.key} exists, and isn't this loop's."
                return because(StatusReason.NAME_CONFLICT, message)
            elif _annotation(existing, DIGEST_ANNOTATION) == _annotation(wanted, DIGEST_ANNOTATION):
                return False
            else:
                self._kube.replace(kind, updated_stage(existing, wanted))
        except ApiError as error:
            return refusal(error)
        return True

    def _prune(self, body: Manifest, loop: CILLoop, old: LoopStatus, new: LoopStatus) -> None:
        """Delete the resources of the rounds whose data the latest run has deleted."""
        namespace = body["metadata"]["namespace"]
        for before, after in zip(old.history or [], new.history or [], strict=False):
            for key in stage_keys(loop, after.round) if after != before else ():
                if (stage := self._get(namespace, key)) and _owns(body, stage):
                    kind, uid = RESOURCE_KINDS[key.kind], stage["metadata"]["uid"]
                    self._kube.delete(kind, namespace, key.name, uid, dependents_first=False)

    def _record(self, body: Manifest, old: LoopStatus, expansion: Expansion) -> LoopStatus:
        now, cause = whole_seconds_now(), expansion.cause
        new = expansion.status_at(body["metadata"]["generation"], now)
        self._recorder.write_status(body, old, new)
        for finished in finished_rounds(old, new):
            self._recorder.announce(body, finished, now)
        if cause.reason != reason_of(old) and cause.reason not in _UNANNOUNCED:
            self._recorder.announce(body, cause, now)
        return new

    def _get(self, namespace: str, key: Key) -> Manifest | None:
        return self._kube.get(RESOURCE_KINDS[key.kind], namespace, key.name)


def _status_of(stage: Manifest) -> Status:
    """Empty until it describes the stage's latest edit or retry."""
    status = read_status(stage)
    asked = (stage["metadata"]["generation"], _annotation(stage, RETRY_ANNOTATION))
    current = asked in ((status.observed_generation, each) for each in (None, status.retry_token))
    return status if current else type(status)()


def _owns(loop: Manifest, stage: Manifest) -> bool:
    return is_owned_by(stage, loop["metadata"]["uid"])


def _annotation(body: Manifest, name: str) -> str | None:
    value: str | None = body["metadata"].get("annotations", {}).get(name)
    return value
