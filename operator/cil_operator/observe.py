"""Reads what a decision needs, straight from the API server.

Watches only say when to look. With no cache between, a stalled watch can delay a decision but
never mislead it.
"""

import re
import time
from contextlib import suppress
from datetime import datetime, timedelta

from cil_operator.decisions.dependencies import Dependency
from cil_operator.decisions.facts import Child, Observation, Pod, obstacle_in
from cil_operator.decisions.lifecycle import is_active
from cil_operator.decisions.schedule import WARNINGS_AFTER_SECONDS
from cil_operator.kube import Kube, NotServed
from cil_operator.owner import CONFIG_MAP, EVENT, POD, RESOURCE_KINDS, UID_LABEL, Manifest, Owner
from cil_runtime.api.location import Location
from cil_runtime.api.report import read_report
from cil_runtime.api.resources import Key, dependencies
from cil_runtime.api.status import Cause, Phase, Status

# Only an Event tells of these: a volume that won't mount, and a pod that was never made.
_TELLING_WARNINGS = re.compile("Failed(Mount|Attach|Create|ToCreate)")
_WARNINGS_FRESH_SECONDS = 5


class Observer:
    """Holds nothing but each namespace's latest warnings, which are costly to list."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._warnings: dict[str, tuple[float, list[Manifest]]] = {}

    def observe(self, owner: Owner, status: Status, now: datetime) -> Observation:
        number = status.attempts or 0
        child = self._child(owner, number) if number else None
        new_child = None if is_active(status) else self._child(owner, number + 1)
        if not (number or new_child):
            return Observation(owner, status)
        bodies = self._kube.select(POD, owner.namespace, labelSelector=f"{UID_LABEL}={owner.uid}")
        pods = [Pod.read(body) for body in bodies]
        if not (new_child or is_active(status)):
            return Observation(owner, status, child, pods=pods)
        stored = self._kube.get(CONFIG_MAP, owner.namespace, owner.name)
        data = stored.get("data", {}) if stored and owner.owns(stored) else {}
        report = read_report(data, number + 1 if new_child else number)
        warning, attempt = None, status.attempt
        if attempt and attempt.admitted_at and is_active(status) and report is None:
            overdue = now >= attempt.admitted_at + timedelta(seconds=WARNINGS_AFTER_SECONDS)
            warning = self._warning(owner, attempt.child, pods) if overdue else None
        return Observation(owner, status, child, new_child, pods, report, stored is None, warning)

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

    def _child(self, owner: Owner, attempt: int) -> Child | None:
        with suppress(NotServed):
            body = self._kube.get(owner.child_kind, owner.namespace, owner.child_name(attempt))
            if body and owner.owns(body):
                return Child.read(body)
        return None

    def _warning(self, owner: Owner, child: str, pods: list[Pod]) -> Cause | None:
        pending = {pod.name for pod in pods if pod.pending}
        for event in self._recent_warnings(owner.namespace):
            kind, name = (event["involvedObject"].get(field, "") for field in ("kind", "name"))
            # The upstream controllers name everything that they make after the child.
            if name in pending if kind == POD.kind else f"{name}-".startswith(f"{child}-"):
                return obstacle_in(f"{kind} {name}", event.get("message", ""))
        return None

    def _recent_warnings(self, namespace: str) -> list[Manifest]:
        """Newest first."""
        now = time.monotonic()
        fresh = {name: entry for name, entry in self._warnings.items() if now < entry[0]}
        if namespace not in fresh:
            events = self._kube.select(EVENT, namespace, fieldSelector="type=Warning")
            telling = [e for e in events if _TELLING_WARNINGS.match(e.get("reason", ""))]
            telling.sort(key=lambda event: event["metadata"]["creationTimestamp"], reverse=True)
            fresh[namespace] = (time.monotonic() + _WARNINGS_FRESH_SECONDS, telling)
            self._warnings = fresh
        return fresh[namespace][1]
