"""What the operator says about a resource: its status, its Events and the log."""

import logging
from datetime import datetime

from cil_operator.decisions.summary import ROUTINE
from cil_operator.kube import ApiError, Kube
from cil_operator.manifests.event import build_event
from cil_operator.metrics import Metrics
from cil_operator.owner import EVENT, RESOURCE_KINDS, Manifest
from cil_runtime.api.status import Cause, Status

log = logging.getLogger(__name__)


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
        warning = cause.reason not in ROUTINE
        context = {
            "resource": f"{body['kind']}/{body['metadata']['name']}",
            "namespace": body["metadata"]["namespace"],
            "attempt": attempt,
        }
        level = logging.WARNING if warning else logging.INFO
        log.log(level, "%s: %s", cause.reason, cause.message, extra=context)
        try:
            self._kube.create(EVENT, build_event(body, cause, now, warning=warning))
        except ApiError as error:
            log.warning("could not record an Event: %s", error, extra=context)
