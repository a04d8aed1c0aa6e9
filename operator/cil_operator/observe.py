"""Reads what a decision needs, straight from the API server.

Watches only say when to reconcile. With no cache between, a stalled watch can delay a decision but
never mislead it.
"""

import time
from contextlib import suppress
from datetime import datetime, timedelta

from cil_operator.backends.backend import Backend
from cil_operator.backends.child import BACKENDS, possible_backends
from cil_operator.decisions.dependencies import Dependency
from cil_operator.decisions.facts import Child, Facts, Pod
from cil_operator.decisions.lifecycle import is_active
from cil_operator.decisions.queueing import kueue_reason, unclaimed
from cil_operator.decisions.schedule import WARNINGS_AFTER_SECONDS
from cil_operator.decisions.warnings import standing_warning, telling_warnings
from cil_operator.kube import Kube, NotServed
from cil_operator.owner import (
    CONFIG_MAP,
    EVENT,
    KUEUE_WORKLOADS,
    POD,
    RESOURCE_KINDS,
    UID_LABEL,
    Manifest,
    Owner,
)
from cil_runtime.api.location import Location
from cil_runtime.api.resources import Key, dependencies
from cil_runtime.api.status import Cause, Phase, Status
from cil_runtime.messages.report import PEER_KEY, read_report

_WARNINGS_FRESH_SECONDS = 5


class Observer:
    """Holds nothing but each namespace's latest warnings, which are costly to list."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._warnings: dict[str, tuple[float, list[Manifest]]] = {}

    def observe(self, owner: Owner, status: Status, now: datetime) -> Facts:
        number, attempt = status.attempts or 0, status.latest_attempt
        recorded = [BACKENDS[owner.child_kind(attempt)]] if attempt else []
        child = self._child(owner, recorded, number)
        # The spec or the chart may have changed since a child was made that status doesn't name.
        unrecorded = [] if is_active(status) else possible_backends(owner)
        new_child = self._child(owner, unrecorded, number + 1)
        if not (number or new_child):
            return Facts(owner, status)
        bodies = self._kube.select(POD, owner.namespace, labelSelector=f"{UID_LABEL}={owner.uid}")
        pods = [Pod.read(body) for body in bodies]
        if not (new_child or is_active(status)):
            return Facts(owner, status, child, pods=pods)
        stored = self._kube.get(CONFIG_MAP, owner.namespace, owner.name)
        data = stored.get("data", {}) if stored and owner.owns(stored) else {}
        report = read_report(data, number + 1 if new_child else number)
        warning, queue_reason = None, None
        if attempt and child and is_active(status):
            own = [pod for pod in pods if pod.attempt == str(number)]
            queue_reason = self._queue_reason(owner, child, own)
            since = None if attempt.progressed_at else attempt.admitted_at
            if since and now >= since + timedelta(seconds=WARNINGS_AFTER_SECONDS):
                warning = self._warning(owner, child, own)
        return Facts(
            *(owner, status, child, new_child, pods, report),
            report_deleted=stored is None,
            peer_reported=PEER_KEY in data,
            warning=warning,
            queue_reason=queue_reason,
        )

    def dependencies(self, owner: Owner) -> dict[Key, Dependency]:
        """Those that exist."""
        found = {}
        for key in dependencies(owner.resource):
            if body := self._kube.get(RESOURCE_KINDS[key.kind], owner.namespace, key.name):
                status = body.get("status", {})
                current = status.get("observedGeneration") == body["metadata"]["generation"]
                storage = Location.model_validate(body["spec"]["storage"], extra="ignore")
                found[key] = Dependency(storage, Phase(status["phase"]) if current else None)
        return found

    def _child(self, owner: Owner, backends: list[Backend], attempt: int) -> Child | None:
        for backend in backends:
            with suppress(NotServed):
                body = self._kube.get(backend.kind, owner.namespace, owner.child_name(attempt))
                if body and owner.owns(body):
                    return backend.read(body)
        return None

    def _queue_reason(self, owner: Owner, child: Child, pods: list[Pod]) -> str | None:
        # Where Kueue doesn't manage the child, it may have a Workload for each pod.
        gated = [pod.uid for pod in pods if pod.gates][:1]
        if not (child.queued or gated):
            return None
        workloads = self._workloads(owner.namespace, [child.uid, *gated])
        if workloads or not child.queued:
            return kueue_reason(workloads or [])
        advice = unclaimed(BACKENDS[child.kind].kueue_integration, installed=workloads is not None)
        warning = self._warning(owner, child, pods)
        return f"{advice} {warning.message}" if warning else advice

    def _workloads(self, namespace: str, uids: list[str]) -> list[Manifest] | None:
        """None if the cluster has no Kueue."""
        selector = f"kueue.x-k8s.io/job-uid in ({','.join(uids)})"
        for kind in KUEUE_WORKLOADS:
            with suppress(NotServed):
                return self._kube.select(kind, namespace, labelSelector=selector)
        return None

    def _warning(self, owner: Owner, child: Child, pods: list[Pod]) -> Cause | None:
        return standing_warning(self._recent_warnings(owner.namespace), owner, child.name, pods)

    def _recent_warnings(self, namespace: str) -> list[Manifest]:
        now = time.monotonic()
        fresh = {name: entry for name, entry in self._warnings.items() if now < entry[0]}
        if namespace not in fresh:
            events = self._kube.select(EVENT, namespace, fieldSelector="type=Warning")
            telling = telling_warnings(events)
            fresh[namespace] = (time.monotonic() + _WARNINGS_FRESH_SECONDS, telling)
            self._warnings = fresh
        return fresh[namespace][1]
