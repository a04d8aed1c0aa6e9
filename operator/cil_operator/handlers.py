"""The watches, which only say which resource to reconcile. The one module that uses kopf.

They are all `on.event` handlers, so kopf writes nothing: no annotation and no finalizer.
"""

import asyncio
import itertools
from typing import Any

import kopf

from cil_operator.backends import BACKENDS
from cil_operator.controller import Controller
from cil_operator.decisions.schedule import BURST_SECONDS, seconds_until_report_is_read
from cil_operator.owner import (
    CONFIG_MAP,
    OWNER_ANNOTATION,
    POD,
    RESOURCE_KINDS,
    RETRY_ANNOTATION,
    UID_LABEL,
    Address,
)
from cil_operator.settings import Settings
from cil_operator.stuck import free, may_be_stuck
from cil_runtime.api.resources import Key
from cil_runtime.messages.report import read_report

_OWNED_KINDS = (*(backend.kind for backend in BACKENDS.values()), CONFIG_MAP, POD)


def watch(controller: Controller, settings: Settings) -> None:
    """Feed the controller's queue until SIGTERM."""
    address = settings.listen_address
    host = f"[{address}]" if ":" in address else address
    listed = [] if settings.serves_all else settings.namespaces
    kopf.run(
        registry=_build_registry(controller, settings),
        settings=_build_settings(),
        standalone=True,
        clusterwide=not listed,
        namespaces=listed,
        liveness_endpoint=f"http://{host}:{settings.health_port}/healthz",
    )


def _build_registry(controller: Controller, settings: Settings) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    async def on_resource(event: kopf.RawEvent, **_: Any) -> None:
        body: Any = event["object"]
        metadata, status = body["metadata"], body.get("status", {})
        address = Address(metadata["namespace"], Key(body["kind"], metadata["name"]))
        token = metadata.get("annotations", {}).get(RETRY_ANNOTATION, status.get("retryToken"))
        asked = (metadata["generation"], token)
        if asked != (status.get("observedGeneration"), status.get("retryToken")):
            controller.queue.add_urgent(address)
        elif event["type"] != "MODIFIED":
            controller.queue.add(address)

    async def on_owned(event: kopf.RawEvent, **_: Any) -> None:
        body: Any = event["object"]
        if event["type"] != "DELETED" and may_be_stuck(body):
            await asyncio.to_thread(free, controller.kube, body)
        # A workload can write its report's annotations, so only a known resource is woken.
        metadata = body["metadata"]
        kind, _slash, name = (
            metadata.get("annotations", {}).get(OWNER_ANNOTATION, "").partition("/")
        )
        address = Address(metadata["namespace"], Key(kind, name))
        if not (entry := controller.fleet.get(address)):
            return
        delay = BURST_SECONDS
        if body["kind"] == CONFIG_MAP.kind and event["type"] != "DELETED":
            report = read_report(body.get("data", {}), entry.status.attempts or 0)
            running = controller.fleet.count_running()
            delay = seconds_until_report_is_read(report, entry.status, running)
        controller.queue.add(address, delay)

    async def threads(**_: Any) -> bool:
        if not controller.is_healthy():
            raise kopf.PermanentError("a reconciling thread has died")
        return True

    for kinds, handler in ((RESOURCE_KINDS.values(), on_resource), (_OWNED_KINDS, on_owned)):
        for kind in kinds if settings.namespaces else ():
            kopf.on.event(kind.api_version, kind.plural, registry=registry)(handler)
    kopf.on.probe(registry=registry)(threads)
    kopf.on.login(registry=registry)(kopf.login_via_client)
    return registry


def _build_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    for kind in _OWNED_KINDS:
        settings.watching.label_selectors[kind.api_version, kind.plural] = UID_LABEL
    # The server ends each watch on time, so one that lasts longer has stalled, and is cut.
    settings.watching.server_timeout = 25
    settings.watching.client_timeout = 30
    settings.watching.connect_timeout = 10
    settings.watching.reconnect_backoff = 1
    # Other projects' CRDs run to megabytes each, and kopf lists them all.
    settings.watching.chunk_size = 50
    settings.networking.request_timeout = 30
    settings.networking.connect_timeout = 10
    # A watch that runs out of retries stops the whole operator, so they never run out.
    settings.networking.error_backoffs = itertools.repeat(3)
    # Each object's worker lingers this long, holding memory. The handlers keep nothing in it.
    settings.queueing.idle_timeout = 0.5
    return settings
