"""One reconcile of one resource: observe, decide, apply.

The order of the writes makes a crash between any two harmless. A child is created before status
names it, and is found again by its name. It is deleted only after status says why.
"""

from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import ValidationError

from cil_operator.decisions.dependencies import dependency_blocker, find_cycle, storage_of
from cil_operator.decisions.facts import Child, Facts, because
from cil_operator.decisions.lifecycle import Resolution, decide
from cil_operator.fleet import Entry, Fleet
from cil_operator.kube import Kube
from cil_operator.launch import launch, release
from cil_operator.observe import observe
from cil_operator.owner import CONFIG_MAP, RESOURCE_KINDS, Address, Manifest, Owner
from cil_operator.recorder import Recorder
from cil_operator.settings import Settings
from cil_runtime.api.errors import Reason, describe
from cil_runtime.api.resources import KINDS, dependencies
from cil_runtime.api.status import Cause, DatasetStatus, Phase, Status, TrainingStatus
from cil_runtime.messages.job import ReportTarget, build_job
from cil_runtime.messages.report import PEER_KEY
from cil_runtime.status.conditions import with_phase
from cil_runtime.status.progress import seconds_left


def read_status(body: Manifest) -> Status:
    """During an upgrade the CRDs may have fields that this release doesn't know."""
    model = DatasetStatus if body["kind"] == "CILDataset" else TrainingStatus
    return model.model_validate(body.get("status", {}), extra="ignore")


@dataclass(frozen=True)
class Reconciler:
    """Safe to share between threads, as long as no two reconcile the same resource."""

    kube: Kube
    settings: Settings
    fleet: Fleet
    recorder: Recorder

    def reconcile(self, address: Address, body: Manifest, stale: Cause | None) -> float | None:
        """Returns the seconds until the next reconcile, or None if only an edit calls for one.

        While `stale` says what the CRDs lack, no attempt is started.
        """
        # Status stores whole seconds.
        now = datetime.now(UTC).replace(microsecond=0)
        old, generation = read_status(body), body["metadata"]["generation"]
        try:
            resource = KINDS[body["kind"]].model_validate({**body, "status": None}, extra="ignore")
        except ValidationError as error:
            # The CRD let through what this release can't read. Any child is left alone.
            cause = because(Reason.INVALID_SETTINGS, describe(error.errors()[0]))
            failed = with_phase(old, Phase.FAILED, cause, generation, now)
            self.recorder.write_status(body, old, failed)
            self.fleet[address] = Entry(failed, [])
            return None
        # Entered before its dependencies are read, so that no change of theirs goes unnoticed.
        entry, keys = self.fleet.get(address), dependencies(resource)
        self.fleet[address] = Entry(old, keys, entry.seconds_left if entry else None)

        seen = Facts(Owner(resource, body["metadata"]["uid"], generation), old, now, self.settings)
        stored = observe(self.kube, seen)
        resolution = decide(seen)
        if resolution.start:
            started = stale or self._start(seen.owner, resolution.status)
            if isinstance(started, Child):
                seen.new_child = started
            else:
                seen.blocker = started
            resolution = decide(seen)
        self._apply(body, seen, resolution, stored)
        self.fleet[address] = Entry(resolution.status, keys, seconds_left(seen.report))
        return resolution.wait

    def _start(self, owner: Owner, status: Status) -> Child | Cause:
        resource, namespace = owner.resource, owner.namespace
        found = {
            key: body
            for key in dependencies(resource)
            if (body := self.kube.get(RESOURCE_KINDS[key.kind], namespace, key.name))
        }
        cycle = find_cycle(resource.key, lambda key: self.fleet.waits_for(Address(namespace, key)))
        pinned = isinstance(status, TrainingStatus) and status.step is not None
        if blocker := dependency_blocker(resource, found, cycle, pinned=pinned):
            return blocker
        attempt, report = (status.attempts or 0) + 1, ReportTarget(config_map=owner.name)
        job = build_job(resource, storage_of(found), attempt, report, owner=owner.uid)
        return launch(self.kube, owner, job, self.settings)

    def _apply(
        self, body: Manifest, seen: Facts, resolution: Resolution, stored: Manifest | None
    ) -> None:
        """`stored` is the report's ConfigMap."""
        owner, new = seen.owner, resolution.status
        # Rank 0 overwrites its own report when it starts again. Nothing overwrites the others'.
        attempts = filter(None, (seen.status.latest_attempt, new.latest_attempt))
        preempted = any(attempt.preempted and not attempt.ended_at for attempt in attempts)
        if preempted and stored and owner.owns(stored) and PEER_KEY in stored.get("data", {}):
            self.kube.patch(CONFIG_MAP, owner.namespace, owner.name, {"data": {PEER_KEY: None}})
        self.recorder.write_status(body, seen.status, new)
        for cause in resolution.events:
            self.recorder.announce(body, cause, seen.now, new.attempts)
        if resolution.release and (child := seen.new_child or seen.child):
            release(self.kube, owner, child, has_pods=bool(seen.pods))
        goes_on = seen.active and new.latest_attempt and not new.latest_attempt.ended_at
        if goes_on and stored is None:
            self.kube.create(CONFIG_MAP, owner.build_object(CONFIG_MAP))
