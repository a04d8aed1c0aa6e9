"""Takes resources through their attempts, one after the other, as the operator would."""

import logging
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, start_http_server

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.resources import AnyResource, CILLoop, Key, Resource
from cil_runtime.api.workload import PodSettings
from cil_runtime.cli.local.display import Display
from cil_runtime.cli.local.forked import Template, Templates
from cil_runtime.cli.local.loop import LocalLoop
from cil_runtime.cli.local.process import Workload, started
from cil_runtime.cli.local.status import status_of
from cil_runtime.cli.manifests.ordering import Step
from cil_runtime.cli.manifests.reading import WrittenResource
from cil_runtime.loops.rounds import build_round
from cil_runtime.messages.job import DatasetJob, Job, ReportTarget, build_job
from cil_runtime.messages.report import Failure, Report, read_report
from cil_runtime.processes import describe_exit, scratch_folder
from cil_runtime.reporting.channels import FolderChannel
from cil_runtime.reporting.collector import Readings, WorkloadCollector
from cil_runtime.reporting.reporter import Reporter

log = logging.getLogger(__name__)


class LocalRunner:
    """Runs steps in order, and remembers each one's latest report."""

    def __init__(self, steps: Sequence[Step], *, ray_address: str | None) -> None:
        self._steps = steps
        self._ray_address = ray_address
        self._templates = Templates(ray_address)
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
        stages = build_round(resource, 1) if isinstance(resource, CILLoop) else [resource]
        if ignored := dict.fromkeys(name for s in stages for name in _cluster_only_settings(s)):
            log.info(
                "%s: ignoring %s, which only a cluster has", resource.key, " and ".join(ignored)
            )
        if isinstance(resource, CILLoop):
            with closing(self._templates):
                self._loops[step.manifest].run(lambda stage: self._run_resource(step, stage))
        else:
            self._run_resource(step, resource)

    def _run_resource(self, step: Step, resource: Resource) -> Report:
        """The step's own resource, or one of its loop's."""
        manifest = step.manifest
        stored_at = {other.resource.key: other.resource.spec.storage for other in step.after}
        with scratch_folder("cil-report-") as folder:
            channel = FolderChannel(Path(folder))
            report, owner = ReportTarget(folder=folder), str(uuid.uuid4())
            for attempt in range(1, resource.spec.retries + 2):
                job = build_job(resource, stored_at, attempt, report, owner=owner)
                with channel.supervised():
                    error = self._attempt(manifest, _without_secrets(job), channel)
                if error is None:
                    break
                if not error.reason.retryable or attempt > resource.spec.retries:
                    raise CilError(
                        error.reason, f"{manifest.source}: {resource.key}: {error.message}"
                    )
                log.warning(
                    "%s: attempt %d failed, retrying: %s", resource.key, attempt, error.message
                )
                time.sleep(min(2 ** (attempt - 1), 30))
        return self._reports[manifest]

    def _attempt(
        self, manifest: WrittenResource, job: Job, channel: FolderChannel
    ) -> Failure | None:
        with Display(Key(job.kind, job.name)) as display:
            try:
                with self._started(manifest, job, display.line) as workload:
                    while (code := workload.wait(channel.period)) is None:
                        if report := read_report(channel.read(), job.attempt):
                            self._reports[manifest] = report
                            display.update(report)
            except KeyboardInterrupt:
                failure = Failure(reason=Reason.INTERRUPTED, message="stopped by a signal")
                self._conclude(manifest, job, channel, failure)
                display.line("Stopped. The same command resumes from what is stored.")
                raise
            death = _death(job, code)
            error = self._conclude(manifest, job, channel, death, killed=code < 0)
            if error and (error == death or error.reason is Reason.UNEXPECTED_ERROR):
                for line in workload.diagnostics:
                    display.line(line)
            return error

    def _started(
        self, manifest: WrittenResource, job: Job, show: Callable[[str], None]
    ) -> AbstractContextManager[Workload | Template]:
        if manifest in self._loops and (template := self._templates.template_for(job)):
            return template.started(job, show)
        return started(job, self._ray_address, show)

    def _conclude(
        self,
        manifest: WrittenResource,
        job: Job,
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


def _death(job: Job, code: int) -> Failure:
    """What to say of a process that has ended without a report."""
    who = "the generator" if isinstance(job, DatasetJob) else "a rank"
    if code < 0:
        return Failure(reason=Reason.WORKER_LOST, message=f"{who} {describe_exit(code)}")
    message = f"{who} {describe_exit(code)} and no result"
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
