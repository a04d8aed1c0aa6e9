"""Reads what a decision needs, straight from the API server.

Watches only say when to look. With no cache between, a stalled watch can delay a decision but
never mislead it.
"""

import time
from contextlib import suppress
from datetime import datetime, timedelta

from cil_operator.decisions.dependencies import Dependency
from cil_operator.decisions.facts import Child, Observation, Pod
from cil_operator.decisions.lifecycle import is_active
from cil_operator.decisions.schedule import WARNINGS_AFTER_SECONDS
from cil_operator.decisions.warnings import standing_warning, telling_warnings
from cil_operator.kube import Kube, NotServed
from cil_operator.owner import CONFIG_MAP, EVENT, POD, RESOURCE_KINDS, UID_LABEL, Manifest, Owner
from cil_runtime.api.location import Location
from cil_runtime.api.resources import Key, dependencies
from cil_runtime.api.status import Phase, Status
from cil_runtime.messages.report import PEER_KEY, read_report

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
        warning, attempt = None, status.latest_attempt
        if attempt and attempt.admitted_at and is_active(status) and not attempt.progressed_at:
            overdue = now >= attempt.admitted_at + timedelta(seconds=WARNINGS_AFTER_SECONDS)
            warnings = self._recent_warnings(owner.namespace) if overdue else []
            own = [pod for pod in pods if pod.attempt == str(number)]
            warning = standing_warning(warnings, owner, attempt.child, own)
        return Observation(
            *(owner, status, child, new_child, pods, report),
            report_deleted=stored is None,
            peer_reported=PEER_KEY in data,
            warning=warning,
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

    def _child(self, owner: Owner, attempt: int) -> Child | None:
        with suppress(NotServed):
            body = self._kube.get(owner.child_kind, owner.namespace, owner.child_name(attempt))
            if body and owner.owns(body):
                return Child.read(body)
        return None

    def _recent_warnings(self, namespace: str) -> list[Manifest]:
        now = time.monotonic()
        fresh = {name: entry for name, entry in self._warnings.items() if now < entry[0]}
        if namespace not in fresh:
            events = self._kube.select(EVENT, namespace, fieldSelector="type=Warning")
            telling = telling_warnings(events)
            fresh[namespace] = (time.monotonic() + _WARNINGS_FRESH_SECONDS, telling)
            self._warnings = fresh
        return fresh[namespace][1]
