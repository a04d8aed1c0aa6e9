"""Reads what a decision needs, straight from the API server.

Watches only say when to reconcile. With no cache between, a stalled watch can delay a decision but
never mislead it.
"""

import time
from contextlib import suppress
from functools import lru_cache

from cil_operator.backends import BACKENDS, read_child
from cil_operator.decisions.facts import Child, Facts, Pod
from cil_operator.decisions.schedule import WARNINGS_AFTER_SECONDS
from cil_operator.decisions.waiting import kueue_reason, standing_warning
from cil_operator.kube import Kube, NotServed
from cil_operator.owner import CONFIG_MAP, EVENT, KUEUE_WORKLOADS, POD, UID_LABEL, Manifest, Owner
from cil_runtime.api.status import Cause
from cil_runtime.messages.report import read_report

_WARNINGS_FRESH_SECONDS = 5


def observe(kube: Kube, seen: Facts) -> Manifest | None:
    """Fill in `seen`. Returns the report's ConfigMap, if an attempt needs it and it exists."""
    owner, number = seen.owner, seen.status.attempts or 0
    if seen.status.latest_attempt:
        seen.child = _find_child(kube, owner, [owner.child_kind(seen.attempt)], number)
    if not seen.active:
        # The spec or the chart may have changed since a child was made that status doesn't name.
        seen.new_child = _find_child(kube, owner, owner.child_kinds, number + 1)
    if number or seen.new_child:
        bodies = kube.select(POD, owner.namespace, labelSelector=f"{UID_LABEL}={owner.uid}")
        seen.pods = [Pod.read(body) for body in bodies]
    if not (seen.active or seen.new_child):
        return None
    stored = kube.get(CONFIG_MAP, owner.namespace, owner.name)
    if stored and owner.owns(stored):
        seen.report = read_report(stored.get("data", {}), number + bool(seen.new_child))
    if seen.active and seen.child:
        seen.queue_reason = _queue_reason(kube, seen, seen.child)
        starting_since = None if seen.attempt.progressed_at else seen.attempt.admitted_at
        if seen.seconds_since(starting_since) >= WARNINGS_AFTER_SECONDS:
            seen.warning = _warning(kube, seen, seen.child)
    return stored


def _find_child(kube: Kube, owner: Owner, kinds: list[str], attempt: int) -> Child | None:
    for kind in kinds:
        with suppress(NotServed):
            body = kube.get(BACKENDS[kind].kind, owner.namespace, owner.child_name(attempt))
            if body and owner.owns(body):
                return read_child(body)
    return None


def _queue_reason(kube: Kube, seen: Facts, child: Child) -> str:
    # Where Kueue doesn't manage the child, it may have a Workload for each pod.
    gated = [pod.uid for pod in seen.own_pods if pod.gates][:1]
    if not (child.queued or gated):
        return ""
    selector, workloads = f"kueue.x-k8s.io/job-uid in ({','.join([child.uid, *gated])})", []
    advice = "The cluster has no Kueue. Install it, or remove the queue's name."
    for kind in KUEUE_WORKLOADS:
        with suppress(NotServed):
            workloads = kube.select(kind, seen.owner.namespace, labelSelector=selector)
            advice = (
                "Kueue has not taken it up. If that lasts, check that Kueue runs, that it manages "
                "this namespace, and that integrations.frameworks in its configuration has "
                f"{BACKENDS[child.kind].kueue_integration}."
            )
            break
    if workloads or not child.queued:
        return kueue_reason(workloads)
    warning = _warning(kube, seen, child)
    return f"{advice} {warning.message}" if warning else advice


def _warning(kube: Kube, seen: Facts, child: Child) -> Cause | None:
    events = _list_warnings(kube, seen.owner.namespace, time.monotonic() // _WARNINGS_FRESH_SECONDS)
    return standing_warning(events, seen.owner, child.name, seen.own_pods)


@lru_cache(maxsize=4)
def _list_warnings(kube: Kube, namespace: str, period: float) -> list[Manifest]:
    """They are costly to list, so a namespace's resources share one list in each `period`."""
    return kube.select(EVENT, namespace, fieldSelector="type=Warning")
