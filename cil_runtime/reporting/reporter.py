"""Runs a workload, and keeps its report current from the first heartbeat to the last word."""

import logging
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from http.client import HTTPException
from typing import Any, TypeVar

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.loop import LoopResult
from cil_runtime.api.results import DatasetResult, TrainingResult
from cil_runtime.messages.job import JOB_VARIABLE, JobHeader, TrainingJob
from cil_runtime.messages.metrics import COUNTER_KEYS, COUNTERS_BY_KIND, GAUGE_KEYS
from cil_runtime.messages.report import PEER_KEY, REPORT_KEY, Failure, Report, parse_report
from cil_runtime.processes import CleanExit
from cil_runtime.reporting.channels import Channel, open_channel
from cil_runtime.reporting.credentials import Credentials
from cil_runtime.reporting.logs import configure_logging
from cil_runtime.reporting.relay import relay_output

log = logging.getLogger(__name__)
JobT = TypeVar("JobT", bound=JobHeader)
Result = DatasetResult | TrainingResult | LoopResult
_RESULT_FIELDS = {DatasetResult: "dataset", TrainingResult: "training", LoopResult: "loop"}

# Long enough for an API server to restart. A result that is never delivered costs an attempt.
_DELIVERY_SECONDS = 60


class Reporter:
    """Collects a workload's progress. Its methods are cheap, thread-safe and do no I/O."""

    def __init__(self, attempt: int = 1) -> None:
        self._lock = threading.Lock()
        self._counters: dict[str, float] = {}
        self._gauges: dict[str, float] = {}
        self._fields: dict[str, Any] = {"attempt": attempt, "progressed_at": datetime.now(UTC)}
        self._stage_began = (time.monotonic(), 0)

    def progress(self, stage: str, done: int, total: int) -> None:
        """Say where the work stands. Only a change holds off the stall deadline."""
        with self._lock:
            if stage != self._fields.get("stage"):
                self._stage_began = (time.monotonic(), done)
            elif done == self._fields["done"]:
                return
            began, done_then = self._stage_began
            pace = (time.monotonic() - began) / (done - done_then) if done > done_then else None
            self._fields.update(
                stage=stage,
                done=done,
                total=total,
                progressed_at=datetime.now(UTC),
                seconds_left=None if pace is None else round(pace * max(total - done, 0)),
            )

    def hold_off_stall(self) -> None:
        """Start the stall deadline afresh, for a step of a recovery that has limits of its own."""
        with self._lock:
            self._fields["progressed_at"] = datetime.now(UTC)

    def count(self, increments: Mapping[str, float]) -> None:
        """Add to counters of the catalogue in `messages.metrics`."""
        _check_names(increments, COUNTER_KEYS)
        with self._lock:
            for key, value in increments.items():
                self._counters[key] = self._counters.get(key, 0.0) + float(value)

    def gauge(self, readings: Mapping[str, float]) -> None:
        """Set gauges that `messages.metrics` lists. A reading that isn't finite is left out."""
        _check_names(readings, GAUGE_KEYS)
        with self._lock:
            self._gauges.update({k: float(v) for k, v in readings.items() if math.isfinite(v)})

    def result(self, result: Result) -> None:
        """Show what has been achieved so far."""
        with self._lock:
            self._fields[_RESULT_FIELDS[type(result)]] = result

    def report(self, *, finished: bool = False, error: Failure | None = None) -> Report:
        with self._lock:
            return Report(
                **self._fields,
                heartbeat=datetime.now(UTC),
                counters=self._counters,
                gauges=self._gauges,
                finished=finished,
                error=error,
            )


def _check_names(values: Mapping[str, float], catalogue: frozenset[str]) -> None:
    if unknown := values.keys() - catalogue:
        raise KeyError(f"not in the metrics catalogue: {sorted(unknown)}")


class _Publisher:
    """Sends a reporter's state down a channel. An outage of the channel never stops the work."""

    def __init__(self, reporter: Reporter, channel: Channel, *, leader: bool) -> None:
        self._reporter = reporter
        self._channel = channel
        self._key = REPORT_KEY if leader else PEER_KEY
        self._carried_over = not leader
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        if leader:
            self._thread.start()

    def close(self, error: Failure | None) -> None:
        """Deliver the last word: the result from the leader, an error from anyone."""
        self._stop.set()
        if self._key == REPORT_KEY:
            self._thread.join()
        elif error is None or (error.reason.retryable and self._peer_has_spoken()):
            return
        deadline = time.monotonic() + _DELIVERY_SECONDS
        while not self._send(finished=error is None, error=error) and time.monotonic() < deadline:
            time.sleep(self._channel.period)

    def _peer_has_spoken(self) -> bool:
        """The first rank to fail knows the cause; the rest only lost their connection to it."""
        try:
            earlier = parse_report(self._channel.read().get(PEER_KEY))
        except (OSError, HTTPException):
            return False
        return earlier is not None and earlier.attempt == self._reporter.report().attempt

    def _beat(self) -> None:
        self._send()
        while not self._stop.wait(self._channel.period):
            self._send()

    def _send(self, *, finished: bool = False, error: Failure | None = None) -> bool:
        try:
            # Nothing is written before this has been read, so counters never go backwards.
            if not self._carried_over:
                if earlier := parse_report(self._channel.read().get(REPORT_KEY)):
                    self._reporter.count(earlier.counters)
                self._carried_over = True
            report = self._reporter.report(finished=finished, error=error)
            self._channel.write(self._key, report.model_dump_json(exclude_none=True))
        except (OSError, HTTPException) as problem:
            log.warning("could not write the report: %s", problem)
            return False
        return True


def run_workload(job_type: type[JobT], work: Callable[[JobT, Reporter], Result | None]) -> int:
    """Run `work` on the job in the environment, report how it went, and return an exit code.

    SIGTERM raises KeyboardInterrupt in `work`, unless it installs a handler of its own. Of several
    ranks only rank 0's progress and result are published, but any rank's failure is. The caller
    must exit next: a few seconds later the process is ended, whatever a plug-in has left running.
    """
    # The header is read alone first, so that a spec this image can't parse is still reported.
    header = JobHeader.model_validate_json(os.environ[JOB_VARIABLE], extra="ignore")
    is_rank = job_type.kind == TrainingJob.kind and "LOCAL_RANK" in os.environ
    rank = int(os.environ.get("RANK", 0)) if is_rank else 0
    if header.on_cluster:
        relay_output(Credentials(header.hidden or ()), rank if is_rank else None)
    clean_exit = CleanExit()
    configure_logging(
        as_json=True,
        resource=f"{job_type.kind}/{header.name}",
        namespace=header.namespace,
        attempt=header.attempt,
        **({"rank": rank} if rank else {}),
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    error = run_reported(
        header, job_type.kind, lambda reporter: work(job_type.from_env(), reporter), rank
    )
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if error:
        failure = _classify(error, header)
        traced = failure.reason in (Reason.UNEXPECTED_ERROR, Reason.SIMULATOR_FAILED)
        log.error("%s: %s", failure.reason, failure.message, exc_info=error if traced else None)
    code = 1 if error else 0
    clean_exit.begin(code)
    return code


def run_reported(
    header: JobHeader, kind: str, work: Callable[[Reporter], Result | None], rank: int = 0
) -> BaseException | None:
    """Run `work` with its report kept current. Returns what it raised, which is reported too."""
    reporter = Reporter(header.attempt)
    # A series that starts at zero has a rate from its first increment on.
    reporter.count({key: 0 for family in COUNTERS_BY_KIND[kind] for key in family.keys})
    channel = open_channel(header)
    publisher = channel and _Publisher(reporter, channel, leader=rank == 0)
    raised = None
    try:
        if result := work(reporter):
            reporter.result(result)
    except (Exception, KeyboardInterrupt) as error:
        raised = error
    # Nothing may cut the last word short.
    on_sigterm = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if publisher:
        publisher.close(_classify(raised, header) if raised else None)
    signal.signal(signal.SIGTERM, on_sigterm)
    return raised


def _classify(error: BaseException, header: JobHeader) -> Failure:
    if isinstance(error, CilError):
        reason, message = error.reason, error.message
    elif isinstance(error, KeyboardInterrupt):
        reason, message = Reason.INTERRUPTED, "stopped by a signal"
    else:
        reason, message = Reason.UNEXPECTED_ERROR, f"{type(error).__name__}: {error}"
    if header.on_cluster:
        message = Credentials(header.hidden or ()).hide(message)
    return Failure(reason=reason, message=message[:2000])
