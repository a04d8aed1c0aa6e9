"""The threads that take resources off the queue and reconcile them."""

import logging
import threading
import time
from collections import Counter
from http import HTTPStatus

from pydantic import ValidationError

from cil_operator.decisions.facts import because
from cil_operator.fleet import Entry, Fleet
from cil_operator.kube import ApiError, Kube
from cil_operator.loops import LoopReconciler
from cil_operator.metrics import Metrics
from cil_operator.owner import CRD, RESOURCE_KINDS, Address, Manifest, Owner
from cil_operator.reconcile import Reconciler, read_status
from cil_operator.recorder import Recorder, whole_seconds_now
from cil_operator.settings import Settings
from cil_operator.standing import is_standing
from cil_operator.unserved import Unserved
from cil_operator.workqueue import WorkQueue
from cil_runtime.api.errors import CilError, Reason, describe
from cil_runtime.api.resources import ALL_KINDS, KINDS, CILLoop
from cil_runtime.api.status import Cause, Phase, StatusReason
from cil_runtime.crds.definitions import crd_name
from cil_runtime.crds.staleness import staleness
from cil_runtime.formats.networks import check_built_in_options
from cil_runtime.status.conditions import reason_of, with_phase

log = logging.getLogger(__name__)

_MAX_ERROR_DELAY_SECONDS = 30


class Controller:
    """Everything but the watches. Its threads hold no state worth saving, and are never joined."""

    def __init__(self, settings: Settings) -> None:
        self.kube = Kube(connections=settings.concurrency + 1)
        self.fleet = Fleet()
        self.queue = WorkQueue()
        self.metrics = Metrics(self.fleet)
        self.metrics.queue_depth.set_function(self.queue.depth)
        self._recorder = recorder = Recorder(self.kube, self.metrics)
        self._reconciler = Reconciler(self.kube, settings, self.fleet, recorder)
        self._loops = LoopReconciler(self.kube, self.fleet, recorder)
        self._unserved = Unserved(self.kube, settings, self.fleet, recorder)
        self._stale_crds: dict[str, str | None] = {}
        self._errors_in_a_row: Counter[Address] = Counter()
        jobs = [
            self._keep_checking_crds,
            self._unserved.keep_marking,
            *[self._work] * settings.concurrency,
        ]
        self._threads = [threading.Thread(target=job, daemon=True) for job in jobs]

    def start(self) -> None:
        self._check_crds()
        for thread in self._threads:
            thread.start()

    def is_healthy(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def _work(self) -> None:
        while True:
            address = self.queue.take()
            before = self._standing(address)
            with self.metrics.duration.labels(address.key.kind).time():
                delay = self._try_reconcile(address)
            self.metrics.reconciles.labels(address.key.kind).inc()
            if delay is not None:
                self.queue.add(address, delay)
            self.queue.done(address)
            if self._standing(address) != before:
                for dependent in self.fleet.dependents(address):
                    self.queue.add(dependent)

    def _standing(self, address: Address) -> object:
        """What the resources that wait for this one care about."""
        entry = self.fleet.get(address)
        status = entry and entry.status
        return status and (status.phase, reason_of(status), status.observed_generation)

    def _reconcile(self, address: Address) -> float | None:
        namespace, key = address
        body = self.kube.get(RESOURCE_KINDS[key.kind], namespace, key.name)
        if body is None or "deletionTimestamp" in body["metadata"]:
            self.fleet.pop(address, None)
            return None
        # Datasets and runs don't need the loops' CRD.
        stale = self._staleness(*KINDS) if key.kind in KINDS else self._staleness(key.kind)
        try:
            resource = ALL_KINDS[key.kind].model_validate(body, extra="ignore")
            check_built_in_options(resource)
            if isinstance(resource, CILLoop) and not is_standing(resource):
                return self._loops.reconcile(address, body, resource, stale)
            owner = Owner(resource, body["metadata"]["uid"], body["metadata"]["generation"])
            return self._reconciler.reconcile(address, body, owner, stale)
        except ValidationError as error:
            self._refuse(address, body, describe(error.errors()[0]))
        except CilError as error:
            self._refuse(address, body, error.message)
        return None

    def _refuse(self, address: Address, body: Manifest, problem: str) -> None:
        """The CRD let through what makes no job, or what this release can't read."""
        old, cause = read_status(body), because(Reason.INVALID_SETTINGS, problem)
        now = whole_seconds_now()
        failed = with_phase(old, Phase.FAILED, cause, body["metadata"]["generation"], now)
        self._recorder.write_status(body, old, failed)
        if failed != old:
            self._recorder.announce(body, cause, now)
        self.fleet[address] = Entry(failed, [])

    def _try_reconcile(self, address: Address) -> float | None:
        """An error delays this resource, and no other."""
        try:
            delay = self._reconcile(address)
        except Exception as error:
            self._errors_in_a_row[address] += 1
            count = self._errors_in_a_row[address]
            # An edit that came between the read and the write is no fault.
            if isinstance(error, ApiError) and error.status == HTTPStatus.CONFLICT and count < 3:
                return 0
            self.metrics.errors.labels(address.key.kind).inc()
            context = {"resource": str(address.key), "namespace": address.namespace}
            trace = not isinstance(error, ApiError)
            log.error("could not reconcile: %s", error, exc_info=trace, extra=context)
            return min(count, _MAX_ERROR_DELAY_SECONDS)
        del self._errors_in_a_row[address]
        return delay

    def _keep_checking_crds(self) -> None:
        while True:
            time.sleep(5 if any(self._stale_crds.values()) else 60)
            try:
                self._check_crds()
            except Exception as error:
                log.warning("could not read the CRDs: %s", error)

    def _check_crds(self) -> None:
        for name, kind in ALL_KINDS.items():
            problem = staleness(kind, self.kube.get(CRD, None, crd_name(kind)))
            if problem and problem != self._stale_crds.get(name):
                log.error("what needs this CRD won't start: %s", problem)
            self._stale_crds[name] = problem
        self.metrics.crds_stale.set(any(self._stale_crds.values()))

    def _staleness(self, *kinds: str) -> Cause | None:
        problems = " ".join(filter(None, map(self._stale_crds.get, kinds)))
        remedy = "Upgrade the chart with crds.install=true, or apply crds/."
        return because(StatusReason.STALE_CRDS, f"{problems} {remedy}") if problems else None
