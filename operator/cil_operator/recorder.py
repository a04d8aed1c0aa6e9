"""What the operator says about a resource: its status, its Events and the log."""

import logging
from datetime import UTC, datetime

from cil_operator.decisions.summary import ROUTINE
from cil_operator.kube import ApiError, Kube
from cil_operator.metrics import Metrics
from cil_operator.owner import EVENT, RESOURCE_KINDS, Manifest
from cil_runtime.api.status import Cause, Status

log = logging.getLogger(__name__)


def whole_seconds_now() -> datetime:
    """Status stores whole seconds."""
    return datetime.now(UTC).replace(microsecond=0)


class Recorder:
    """`body` is always the resource as it was read from the API server."""

    def __init__(self, kube: Kube, metrics: Metrics) -> None:
        self._kube = kube
        self._metrics = metrics

    def write_status(self, body: Manifest, old: Status, new: Status) -> None:
        """The one place where status is written. It fails if the resource has changed since."""
        if new != old:
            updated = {**body, "status": new.to_json()}
            self._kube.replace(RESOURCE_KINDS[body["kind"]], updated, "status")
            self._metrics.status_writes.labels(body["kind"]).inc()

    def announce(
        self, body: Manifest, cause: Cause, now: datetime, attempt: int | None = None
    ) -> None:
        metadata, warning = body["metadata"], cause.reason not in ROUTINE
        name, namespace = metadata["name"], metadata["namespace"]
        context = {"resource": f"{body['kind']}/{name}", "namespace": namespace, "attempt": attempt}
        level = logging.WARNING if warning else logging.INFO
        log.log(level, "%s: %s", cause.reason, cause.message, extra=context)
        subject = {"name": name, "namespace": namespace, "uid": metadata["uid"]}
        event = {
            "metadata": {"generateName": f"{name[:40].rstrip('-.')}.", "namespace": namespace},
            "involvedObject": {"apiVersion": body["apiVersion"], "kind": body["kind"], **subject},
            "type": "Warning" if warning else "Normal",
            "source": {"component": "cil-operator"},
            "firstTimestamp": now.isoformat(),
            "lastTimestamp": now.isoformat(),
            "count": 1,
        }
        try:
            self._kube.create(EVENT, event | cause.to_json())
        except ApiError as error:
            log.warning("could not record an Event: %s", error, extra=context)
