"""Tells the resources in namespaces that no release serves why nothing happens to them.

There the operator may only list resources and write their status, so it polls.
"""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field

from cil_operator.decisions.facts import because
from cil_operator.fleet import Entry, Fleet
from cil_operator.kube import Kube, NotServed
from cil_operator.owner import CLUSTER_ROLE, RESOURCE_KINDS, Address, Manifest
from cil_operator.reconcile import read_status
from cil_operator.recorder import Recorder, whole_seconds_now
from cil_operator.settings import Settings
from cil_runtime.api.resources import Key
from cil_runtime.api.status import Phase, Status, StatusReason
from cil_runtime.status.conditions import with_phase

log = logging.getLogger(__name__)

_POLL_SECONDS = 5
_AT_REST = (Phase.SUCCEEDED, Phase.FAILED, Phase.SUSPENDED)


@dataclass
class Unserved:
    kube: Kube
    settings: Settings
    fleet: Fleet
    recorder: Recorder
    _marked: set[Address] = field(default_factory=set)

    def keep_marking(self) -> None:
        while True:
            try:
                self._mark_all()
            except Exception as error:
                log.warning("could not tell resources that they are not served: %s", error)
            time.sleep(_POLL_SECONDS)

    def _mark_all(self) -> None:
        """They are in the fleet too, so that the alert for blocked resources covers them."""
        found = {}
        for body in self._find():
            metadata = body["metadata"]
            address = Address(metadata["namespace"], Key(body["kind"], metadata["name"]))
            found[address] = Entry(self._mark(body), [])
        for address in self._marked - found.keys():
            del self.fleet[address]
        self.fleet.update(found)
        self._marked = set(found)

    def _find(self) -> list[Manifest]:
        if self.settings.serves_all or (served := self._served_by_any_release()) is None:
            return []
        elsewhere, bodies = ",".join(f"metadata.namespace!={name}" for name in served), []
        for kind in RESOURCE_KINDS.values():
            with suppress(NotServed):
                bodies += self.kube.select(kind, None, fieldSelector=elsewhere)
        return [body for body in bodies if not _is_at_rest(body)]

    def _served_by_any_release(self) -> set[str] | None:
        """None for all, which is also assumed of a release that is too old to say."""
        served = set(self.settings.namespaces)
        # The chart's other two roles are for users.
        users = (f"!rbac.authorization.k8s.io/aggregate-to-{name}" for name in ("view", "edit"))
        selector = ",".join(["app.kubernetes.io/part-of=cil", *users])
        for role in self.kube.select(CLUSTER_ROLE, None, labelSelector=selector):
            said = role["metadata"].get("annotations", {}).get("cil.dev/serves", "*")
            served.update(filter(None, said.split(",")))
        return None if "*" in served else served

    def _mark(self, body: Manifest) -> Status:
        old, metadata = read_status(body), body["metadata"]
        message = (
            f"No cil operator serves the namespace {metadata['namespace']}. Add it to the chart's "
            "watchNamespaces. Pods that run go on, and what is stored is kept."
        )
        cause = because(StatusReason.NOT_SERVED, message)
        new = with_phase(old, Phase.PENDING, cause, metadata["generation"], whole_seconds_now())
        if old.outcome:
            # The edit that reopens it has yet to be acted on.
            new = new.model_copy(update={"observed_generation": old.observed_generation})
        self.recorder.write_status(body, old, new)
        return new


def _is_at_rest(body: Manifest) -> bool:
    status = body.get("status", {})
    current = status.get("observedGeneration") == body["metadata"]["generation"]
    return current and status.get("phase") in _AT_REST
