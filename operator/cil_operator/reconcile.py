"""One reconcile of one resource: observe, decide, apply.

The order of the writes makes a crash between any two harmless. A child is created before status
names it, and is found again by its name. It is deleted only after status says why.
"""

from dataclasses import replace
from datetime import UTC, datetime

from pydantic import ValidationError

from cil_operator.decisions.dependencies import dependency_blocker, find_cycle
from cil_operator.decisions.facts import Child, Facts, because
from cil_operator.decisions.lifecycle import Resolution, decide, is_active
from cil_operator.decisions.schedule import seconds_until_next_reconcile
from cil_operator.fleet import Entry, Fleet
from cil_operator.kube import Kube
from cil_operator.launch import launch, release
from cil_operator.manifests.access import build_report
from cil_operator.observe import Observer
from cil_operator.owner import CONFIG_MAP, Address, Manifest, Owner
from cil_operator.recorder import Recorder
from cil_operator.settings import Settings
from cil_runtime.api.errors import Reason, describe
from cil_runtime.api.resources import KINDS, dependencies
from cil_runtime.api.status import Cause, DatasetStatus, Phase, Status, TrainingStatus
from cil_runtime.messages.report import PEER_KEY
from cil_runtime.status.conditions import with_phase
from cil_runtime.status.progress import seconds_left


def read_status(body: Manifest) -> Status:
    """During an upgrade the CRDs may have fields that this release doesn't know."""
    model = DatasetStatus if body["kind"] == "CILDataset" else TrainingStatus
    return model.model_validate(body.get("status", {}), extra="ignore")


class Reconciler:
    """Safe to share between threads, as long as no two reconcile the same resource."""

    def __init__(self, kube: Kube, settings: Settings, fleet: Fleet, recorder: Recorder) -> None:
        self._kube = kube
        self._settings = settings
        self._fleet = fleet
        self._recorder = recorder
        self._observer = Observer(kube)

    def reconcile(self, address: Address, body: Manifest, stale: Cause | None) -> float | None:
        """Returns the seconds until the next reconcile, or None if only an edit calls for one.

        While `stale` says what the CRDs lack, no attempt is started.
        """
        # Status stores whole seconds.
        now = datetime.now(UTC).replace(microsecond=0)
        status = read_status(body)
        try:
            resource = KINDS[body["kind"]].model_validate({**body, "status": None}, extra="ignore")
        except ValidationError as error:
            self._refuse(address, body, status, error, now)
            return None
        owner = Owner(resource, body["metadata"]["uid"], body["metadata"]["generation"])
        # Entered before its dependencies are read, so that no change of theirs goes unnoticed.
        entry = (self._fleet.get(address) or Entry(status, []))._replace(
            status=status, dependencies=dependencies(resource)
        )
        self._fleet.put(address, entry)

        seen = self._observer.observe(owner, status, now)
        resolution = decide(seen, now, self._settings)
        if resolution.start:
            started = stale or self._start(address, owner, resolution.status)
            if isinstance(started, Child):
                seen = replace(seen, new_child=started)
            else:
                seen = replace(seen, blocker=started)
            resolution = decide(seen, now, self._settings)
        self._apply(body, seen, resolution, now)

        left = seconds_left(seen.report)
        self._fleet.put(address, entry._replace(status=resolution.status, seconds_left=left))
        return seconds_until_next_reconcile(seen, resolution.status, now, self._settings)

    def _start(self, address: Address, owner: Owner, status: Status) -> Child | Cause:
        found = self._observer.dependencies(owner)
        cycle = find_cycle(
            address.key, lambda key: self._fleet.waits_for(Address(address.namespace, key))
        )
        pinned = isinstance(status, TrainingStatus) and status.step is not None
        if blocker := dependency_blocker(owner.resource, found, cycle, pinned=pinned):
            return blocker
        stored_at = {key: dependency.storage for key, dependency in found.items()}
        return launch(self._kube, owner, stored_at, (status.attempts or 0) + 1, self._settings)

    def _apply(self, body: Manifest, seen: Facts, resolution: Resolution, now: datetime) -> None:
        owner = seen.owner
        if resolution.clear_peer:
            self._kube.patch(CONFIG_MAP, owner.namespace, owner.name, {"data": {PEER_KEY: None}})
        self._recorder.write_status(body, seen.status, resolution.status)
        for cause in resolution.events:
            self._recorder.announce(body, cause, now, resolution.status.attempts)
        if resolution.release and (child := seen.new_child or seen.child):
            release(self._kube, owner, child, dependents_first=resolution.dependents_first)
        if seen.report_deleted and is_active(resolution.status):
            self._kube.create(CONFIG_MAP, build_report(owner))

    def _refuse(
        self, address: Address, body: Manifest, old: Status, error: ValidationError, now: datetime
    ) -> None:
        """Name what the CRD let through but this release can't read. Any child is left alone."""
        cause = because(Reason.INVALID_SETTINGS, describe(error.errors()[0]))
        new = with_phase(old, Phase.FAILED, cause, body["metadata"]["generation"], now)
        self._recorder.write_status(body, old, new)
        self._fleet.put(address, Entry(new, []))
