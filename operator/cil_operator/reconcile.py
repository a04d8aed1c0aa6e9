"""One reconcile of one resource: observe, decide, apply.

The order of the writes makes a crash between any two harmless. A child is created before status
names it, and is found again by its name. It is deleted only after status says why.
"""

from dataclasses import dataclass

from cil_operator.decisions.dependencies import dependency_blocker, find_cycle, storage_of
from cil_operator.decisions.facts import Child, Facts
from cil_operator.decisions.lifecycle import Resolution, decide
from cil_operator.fleet import Entry, Fleet
from cil_operator.kube import Kube
from cil_operator.launch import launch, release
from cil_operator.observe import observe
from cil_operator.owner import CONFIG_MAP, RESOURCE_KINDS, Address, Manifest, Owner
from cil_operator.recorder import Recorder, whole_seconds_now
from cil_operator.settings import Settings
from cil_runtime.api.loop import LoopStatus
from cil_runtime.api.resources import CILLoop
from cil_runtime.api.status import Cause, DatasetStatus, Status, TrainingStatus
from cil_runtime.messages.job import JobHeader, LoopJob, ReportTarget, build_job
from cil_runtime.messages.report import PEER_KEY
from cil_runtime.status.progress import seconds_left

_STATUSES: dict[str, type[Status]] = {
    "CILDataset": DatasetStatus,
    "CILTrainingRun": TrainingStatus,
    "CILLoop": LoopStatus,
}


def read_status(body: Manifest) -> Status:
    """During an upgrade the CRDs may have fields that this release doesn't know."""
    return _STATUSES[body["kind"]].model_validate(body.get("status", {}), extra="ignore")


@dataclass(frozen=True)
class Reconciler:
    """Safe to share between threads, as long as no two reconcile the same resource."""

    kube: Kube
    settings: Settings
    fleet: Fleet
    recorder: Recorder

    def reconcile(
        self, address: Address, body: Manifest, owner: Owner, stale: Cause | None
    ) -> float:
        """Returns the seconds until the next reconcile.

        While `stale` says what the CRDs lack, no attempt is started.
        """
        old, keys = read_status(body), owner.dependencies
        # Entered before its dependencies are read, so that no change of theirs goes unnoticed.
        entry = self.fleet.get(address)
        self.fleet[address] = Entry(old, keys, entry.seconds_left if entry else None)

        seen = Facts(owner, old, whole_seconds_now(), self.settings)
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
            for key in owner.dependencies
            if (body := self.kube.get(RESOURCE_KINDS[key.kind], namespace, key.name))
        }
        cycle = find_cycle(resource.key, lambda key: self.fleet.waits_for(Address(namespace, key)))
        pinned = isinstance(status, TrainingStatus) and status.step is not None
        if blocker := dependency_blocker(owner, found, cycle, pinned=pinned):
            return blocker
        attempt, report = (status.attempts or 0) + 1, ReportTarget(config_map=owner.name)
        if isinstance(resource, CILLoop):
            name = resource.metadata.name
            header = JobHeader(
                name=name, namespace=namespace, owner=owner.uid, attempt=attempt, report=report
            )
            return launch(self.kube, owner, LoopJob.of(resource, header), self.settings)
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
