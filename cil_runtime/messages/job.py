"""What one attempt is told: a spec with its references resolved, and where to report."""

import os
from collections.abc import Mapping
from typing import ClassVar, Self

from pydantic import ValidationError

from cil_runtime.api.base import Struct
from cil_runtime.api.dataset import DatasetSpec
from cil_runtime.api.errors import CilError, Reason, describe
from cil_runtime.api.location import Location
from cil_runtime.api.resources import CILDataset, Key, Resource
from cil_runtime.api.training import TrainingSpec
from cil_runtime.api.workload import PodSettings
from cil_runtime.messages.rounds import RoundNote, round_note

JOB_VARIABLE = "CIL_JOB"


class ReportTarget(Struct):
    """A ConfigMap in the job's namespace, or a folder that stands for one."""

    config_map: str | None = None
    folder: str | None = None


class JobHeader(Struct):
    """Whose attempt this is, and where it reports."""

    kind: ClassVar[str]

    name: str
    namespace: str = "default"
    owner: str | None = None
    """The same for all attempts of one resource, and for no other: its UID on a cluster."""
    attempt: int = 1
    report: ReportTarget = ReportTarget()

    @property
    def on_cluster(self) -> bool:
        """Worked out and not sent, since an older runtime image would refuse a new field."""
        return self.report.config_map is not None

    def to_env(self) -> dict[str, str]:
        # Defaults are left out, so that an older runtime image accepts a job that uses nothing new.
        text = self.model_dump_json(exclude_none=True, exclude_defaults=True)
        # The kubelet expands `$(NAME)` in a value. JSON's own escape keeps a `$` from it.
        return {JOB_VARIABLE: text.replace("$", "\\u0024")}

    @classmethod
    def from_env(cls) -> Self:
        try:
            return cls.model_validate_json(os.environ[JOB_VARIABLE])
        except ValidationError as error:
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"{describe(error.errors()[0])}. Is the runtime image older than the operator?",
            ) from error


class DatasetJob(JobHeader):
    """One attempt at a dataset. `policy` is where `spec.policy` turned out to be."""

    kind = "CILDataset"

    spec: DatasetSpec
    policy: Location | None = None

    @property
    def locations(self) -> list[Location]:
        return [self.spec.storage.plain(), *filter(None, [self.policy])]


class TrainingJob(JobHeader):
    """One attempt at a run. `datasets` and `init_from` are where the spec's turned out to be."""

    kind = "CILTrainingRun"

    spec: TrainingSpec
    datasets: list[Location]
    init_from: Location | None = None
    loop: RoundNote | None = None

    @property
    def locations(self) -> list[Location]:
        return [self.spec.storage, *self.datasets, *filter(None, [self.init_from])]


Job = DatasetJob | TrainingJob


def build_job(
    resource: Resource,
    stored_at: Mapping[Key, Location],
    attempt: int,
    report: ReportTarget,
    *,
    owner: str,
) -> Job:
    """The job for one attempt, given the `spec.storage` of each resource that it depends on."""
    places = {
        field: stored_at[source].plain() if isinstance(source, Key) else source
        for field, source in resource.inputs.items()
    }
    header = JobHeader(
        name=resource.metadata.name,
        namespace=resource.metadata.namespace or "default",
        owner=owner,
        attempt=attempt,
        report=report,
    )
    # Pod settings mean nothing to the workload, and their env may hold a credential.
    without_pod = {"pod": PodSettings()}
    if isinstance(resource, CILDataset):
        return DatasetJob(
            **dict(header),
            spec=resource.spec.model_copy(update=without_pod),
            policy=places.get("spec.policy"),
        )
    init_from = places.pop("spec.initFrom", None)
    return TrainingJob(
        **dict(header),
        spec=resource.spec.model_copy(update=without_pod),
        datasets=list(places.values()),
        init_from=init_from,
        loop=round_note(resource),
    )
