"""Takes resources through their attempts, one after the other, as the operator would."""

import logging
import os
import tempfile
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, start_http_server

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.resources import AnyResource, CILLoop, Key, Resource
from cil_runtime.api.workload import PodSettings
from cil_runtime.cli.local.display import Display
from cil_runtime.cli.local.loop import LocalLoop
from cil_runtime.cli.local.preloading import modules_for
from cil_runtime.cli.local.status import status_of
from cil_runtime.cli.local.training import train
from cil_runtime.cli.manifests.ordering import Step
from cil_runtime.cli.manifests.reading import WrittenResource
from cil_runtime.executor.forkserver import start_fork_server
from cil_runtime.loops.rounds import build_round
from cil_runtime.messages.job import Job, JobHeader, ReportTarget, TrainingJob, build_job
from cil_runtime.messages.report import Failure, Report, read_report
from cil_runtime.processes import describe_exit
from cil_runtime.reporting.channels import FolderChannel
from cil_runtime.reporting.collector import Readings, WorkloadCollector
from cil_runtime.reporting.reporter import Reporter, run_reported

log = logging.getLogger(__name__)

# Set in the shell when `cil run` is itself started by torchrun, a Ray job or a scheduler.
_LAUNCHER_VARIABLES = {
    *("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK", "GROUP_WORLD_SIZE"),
    *("NODE_RANK", "ROLE_NAME", "ROLE_RANK", "ROLE_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"),
    *("RAY_ADDRESS", "RAY_JOB_CONFIG_JSON_ENV_VAR", "RAY_JOB_ID", "RAY_RAYLET_PID"),
    *("RAY_NAMESPACE", "RAY_RUNTIME_ENV", "RAY_RUNTIME_ENV_HOOK"),
}
_LAUNCHER_PREFIXES = ("PET_", "TORCHELASTIC_")

Work = Callable[[Callable[[str], None]], tuple[int, Sequence[str]]]
"""An attempt. Given where to show lines, it returns its exit code and its last words."""


class LocalRunner:
    """Runs steps in order, and remembers each one's latest report."""

    def __init__(self, steps: Sequence[Step], *, ray_address: str | None) -> None:
        self._steps = steps
        self._ray_address = ray_address
        self._reports: dict[WrittenResource, Report] = {}
        self._loops = {
            step.manifest: LocalLoop(step.manifest.resource)
            for step in steps
            if isinstance(step.manifest.resource, CILLoop)
        }

    def serve_metrics(self, port: int) -> None:
        registry = CollectorRegistry()
        registry.register(WorkloadCollector(self._readings))
        try:
            start_http_server(port, addr="127.0.0.1", registry=registry)
        except OSError as error:
            message = f"--metrics-port {port}: {error.strerror}"
            raise CilError(Reason.INVALID_SETTINGS, message) from None

    def run(self) -> None:
        """Stop at the first resource that fails, and raise its error."""
        for name in list(os.environ):
            if name in _LAUNCHER_VARIABLES or name.startswith(_LAUNCHER_PREFIXES):
                del os.environ[name]
        finished: set[WrittenResource] = set()
        for step in self._steps:
            key = step.manifest.resource.key
            if step.manifest.resource.spec.suspend:
                log.info("%s is suspended, so it is not run", key)
            elif waiting := [other for other in step.after if other not in finished]:
                log.info("%s is not run: it waits for %s", key, waiting[0].resource.key)
            else:
                self._run_step(step)
                finished.add(step.manifest)

    def with_status(self, manifest: WrittenResource) -> AnyResource:
        resource = manifest.resource
        if isinstance(resource, CILLoop):
            return resource.model_copy(update={"status": self._loops[manifest].status()})
        status = status_of(resource, self._reports.get(manifest))
        return resource.model_copy(update={"status": status})

    def _readings(self) -> list[Readings]:
        return [
            Readings(
                m.resource.metadata.namespace or "default",
                m.resource.key.name,
                r.counters,
                r.gauges | (self._loops[m].status().gauges or {} if m in self._loops else {}),
            )
            for m, r in list(self._reports.items())
        ]

    def _run_step(self, step: Step) -> None:
        resource = step.manifest.resource
        stages = _stages(step)
        if ignored := dict.fromkeys(name for s in stages for name in _cluster_only_settings(s)):
            log.info(
                "%s: ignoring %s, which only a cluster has", resource.key, " and ".join(ignored)
            )
        if isinstance(resource, CILLoop):
            self._loops[step.manifest].run(
                partial(self._run_resource, step),
                partial(self._run_online, step.manifest, resource),
            )
        else:
            self._run_resource(step, resource)

    def _run_resource(self, step: Step, resource: Resource) -> Report:
        """The step's own resource, or one of its loop's."""
        manifest, owner = step.manifest, str(uuid.uuid4())
        stored_at = {other.resource.key: other.resource.spec.storage for other in step.after}
        start_fork_server(modules_for([stage for each in self._steps for stage in _stages(each)]))

        def job(attempt: int, report: ReportTarget) -> tuple[JobHeader, Work]:
            built = _without_secrets(build_job(resource, stored_at, attempt, report, owner=owner))
            if isinstance(built, TrainingJob):
                return built, partial(train, built)
            from cil_runtime.generation.driver import generate

            return built, self._here(built, partial(generate, built))

        self._retry(manifest, resource.key, resource.spec.retries, job)
        return self._reports[manifest]

    def _run_online(
        self, manifest: WrittenResource, loop: CILLoop, work: Callable[[Reporter, str | None], None]
    ) -> None:
        def job(attempt: int, report: ReportTarget) -> tuple[JobHeader, Work]:
            header = JobHeader(name=loop.metadata.name, attempt=attempt, report=report)
            return header, self._here(header, work, loop.kind)

        self._retry(manifest, loop.key, build_round(loop, 1).dataset.spec.retries, job)

    def _retry(
        self,
        manifest: WrittenResource,
        key: Key,
        retries: int,
        job: Callable[[int, ReportTarget], tuple[JobHeader, Work]],
    ) -> None:
        with tempfile.TemporaryDirectory(prefix="cil-report-") as folder:
            channel = FolderChannel(Path(folder))
            for attempt in range(1, retries + 2):
                error = self._attempt(
                    manifest, key, *job(attempt, ReportTarget(folder=folder)), channel
                )
                if error is None:
                    return
                if manifest in self._loops:
                    self._loops[manifest].require_current()
                if not error.reason.retryable or attempt > retries:
                    raise CilError(error.reason, f"{manifest.source}: {key}: {error.message}")
                log.warning("%s: attempt %d failed, retrying: %s", key, attempt, error.message)
                time.sleep(min(2 ** (attempt - 1), 30))

    def _attempt(
        self,
        manifest: WrittenResource,
        key: Key,
        job: JobHeader,
        work: Work,
        channel: FolderChannel,
    ) -> Failure | None:
        with Display(key) as display:
            try:
                with self._following(manifest, job, channel, display):
                    code, diagnostics = work(display.line)
            except KeyboardInterrupt:
                failure = Failure(reason=Reason.INTERRUPTED, message="stopped by a signal")
                self._conclude(manifest, job, channel, failure)
                display.line("Stopped. The same command resumes from what is stored.")
                raise
            death = _death(code)
            error = self._conclude(manifest, job, channel, death, killed=code < 0)
            if error and (error == death or error.reason is Reason.UNEXPECTED_ERROR):
                for line in diagnostics:
                    display.line(line)
            return error

    def _here(
        self, job: JobHeader, work: Callable[[Reporter, str | None], Any], kind: str = "CILDataset"
    ) -> Work:
        """Like `train`, but in this process, since the simulators are in workers."""

        def attempt(show: Callable[[str], None]) -> tuple[int, Sequence[str]]:
            error = run_reported(job, kind, lambda reporter: work(reporter, self._ray_address))
            if isinstance(error, KeyboardInterrupt):
                raise error
            return (
                (1, "".join(traceback.format_exception(error)).splitlines()) if error else (0, [])
            )

        return attempt

    @contextmanager
    def _following(
        self, manifest: WrittenResource, job: JobHeader, channel: FolderChannel, display: Display
    ) -> Iterator[None]:
        def follow() -> None:
            while not ended.wait(channel.period):
                if report := read_report(channel.read(), job.attempt):
                    self._reports[manifest] = report
                    display.update(report)

        ended, follower = threading.Event(), threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield
        finally:
            ended.set()
            follower.join()

    def _conclude(
        self,
        manifest: WrittenResource,
        job: JobHeader,
        channel: FolderChannel,
        if_silent: Failure,
        *,
        killed: bool = False,
    ) -> Failure | None:
        report = read_report(channel.read(), job.attempt) or Reporter(job.attempt).report()
        # When a rank is killed, the others can report only that they lost it.
        lost_peer = killed and report.error and report.error.reason.retryable
        if not report.finished and (report.error is None or lost_peer):
            report = report.model_copy(update={"error": if_silent})
        self._reports[manifest] = report
        return report.error


def _stages(step: Step) -> Sequence[Resource]:
    """A loop's first round stands for all."""
    resource = step.manifest.resource
    return build_round(resource, 1) if isinstance(resource, CILLoop) else [resource]


def _death(code: int) -> Failure:
    """What to say of a rank that has ended without a report."""
    if code < 0:
        return Failure(reason=Reason.WORKER_LOST, message=f"a rank {describe_exit(code)}")
    message = f"a rank {describe_exit(code)} and no result"
    return Failure(reason=Reason.UNEXPECTED_ERROR, message=message)


def _cluster_only_settings(resource: Resource) -> list[str]:
    places = [resource.spec.storage, *resource.inputs.values()]
    used = {
        "credentialsSecret": any(getattr(place, "credentials_secret", None) for place in places),
        "spec.pod": resource.spec.pod != PodSettings(),
    }
    return [name for name, is_used in used.items() if is_used]


def _without_secrets(job: Job) -> Job:
    """Without a Secret, storage falls to boto3's own credential chain."""

    def strip(value: Any) -> Any:
        if isinstance(value, dict):
            return {k: strip(v) for k, v in value.items() if k != "credentialsSecret"}
        return [strip(item) for item in value] if isinstance(value, list) else value

    return job.model_validate(strip(job.to_json()))
