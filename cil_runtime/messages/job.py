"""What one attempt is told: a spec with its references resolved, and where to report."""

import base64
import json
import os
import zlib
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import ValidationError

from cil_runtime import __version__
from cil_runtime.api.base import Struct
from cil_runtime.api.dataset import DatasetSpec
from cil_runtime.api.errors import CilError, Reason, describe
from cil_runtime.api.location import Location
from cil_runtime.api.loop import LoopSpec
from cil_runtime.api.resources import CILDataset, CILLoop, Key, Resource
from cil_runtime.api.training import TrainingSpec
from cil_runtime.api.workload import PodSettings
from cil_runtime.messages.rounds import RoundNote, round_note

JOB_VARIABLE = "CIL_JOB"
# Linux starts no program if one variable, with its name and a closing zero, is longer than this.
_VARIABLE_BYTES = 128 * 1024
_PART_LENGTH = 100_000


def _escaped(text: str) -> str:
    """The kubelet expands `$(NAME)` in a value. JSON's own escape keeps a `$` from it."""
    return text.replace("$", "\\u0024")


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
    hidden: list[str] | None = None
    """The variables and the mount paths by which Secrets reach its pods."""

    @property
    def on_cluster(self) -> bool:
        return self.report.config_map is not None

    def to_env(self) -> dict[str, str]:
        """One variable, if the job fits in one.

        Otherwise that holds only the header and a count of `parts`, and the whole job is
        compressed and spread over that many more.
        """
        text = self.model_dump_json(exclude_none=True)
        if len(f"{JOB_VARIABLE}={_escaped(text)}".encode()) < _VARIABLE_BYTES:
            return {JOB_VARIABLE: _escaped(text)}
        packed = base64.b64encode(zlib.compress(text.encode())).decode()
        parts = [packed[at : at + _PART_LENGTH] for at in range(0, len(packed), _PART_LENGTH)]
        header = self.model_dump(mode="json", include=set(JobHeader.model_fields))
        return {
            JOB_VARIABLE: _escaped(json.dumps(header | {"parts": len(parts)})),
            **{f"{JOB_VARIABLE}_{index}": part for index, part in enumerate(parts)},
        }

    @classmethod
    def from_env(cls) -> Self:
        text = os.environ[JOB_VARIABLE]
        if count := json.loads(text).get("parts"):
            packed = "".join(os.environ[f"{JOB_VARIABLE}_{index}"] for index in range(count))
            text = zlib.decompress(base64.b64decode(packed)).decode()
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"{describe(error.errors()[0])}. The runtime image has cil {__version__}; use one "
                "of the operator's release",
            ) from error


class DatasetJob(JobHeader):
    """One attempt at a dataset, with the spec's references resolved to locations."""

    kind = "CILDataset"

    spec: DatasetSpec
    policy: Location | None = None
    teacher: Location | None = None
    source: Location | None = None

    @property
    def locations(self) -> list[Location]:
        recorded = self.spec.demonstrations and self.spec.demonstrations.plain()
        return [
            self.spec.storage.plain(),
            *filter(None, [recorded, self.policy, self.teacher, self.source]),
        ]


class TrainingJob(JobHeader):
    """One attempt at a run, with the spec's references resolved to locations."""

    kind = "CILTrainingRun"

    spec: TrainingSpec
    datasets: list[Location]
    init_from: Location | None = None
    loop: RoundNote | None = None

    @property
    def locations(self) -> list[Location]:
        return [self.spec.storage, *self.datasets, *filter(None, [self.init_from])]


class LoopJob(JobHeader):
    """One attempt at an online loop."""

    kind = "CILLoop"

    spec: LoopSpec

    @classmethod
    def of(cls, loop: CILLoop, header: JobHeader) -> Self:
        def without_pod(fields: dict[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in fields.items() if name != "pod"}

        parts = {part: without_pod(getattr(loop.spec, part)) for part in ("dataset", "training")}
        return cls(**dict(header), spec=loop.spec.model_copy(update=parts | {"pod": {}}))

    @property
    def locations(self) -> list[Location]:
        return [self.spec.storage, *loop_inputs(self.spec).values()]


def loop_inputs(spec: LoopSpec) -> dict[str, Location]:
    """The places that an online loop reads, by the field that names each."""
    shown = spec.dataset.get("demonstrations")
    places = {
        "spec.initFrom": spec.init_from.location if spec.init_from else None,
        "spec.dataset.demonstrations": shown and Location.model_validate(shown, extra="ignore"),
    }
    return {field: place for field, place in places.items() if place}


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
    # The pods' env may hold a credential, and the workload has no use for their settings.
    without_pod = {"pod": PodSettings()}
    if isinstance(resource, CILDataset):
        return DatasetJob(
            **dict(header),
            spec=resource.spec.model_copy(update=without_pod),
            policy=places.get("spec.policy"),
            teacher=places.get("spec.teacher"),
            source=places.get("spec.source"),
        )
    init_from = places.pop("spec.initFrom", None)
    return TrainingJob(
        **dict(header),
        spec=resource.spec.model_copy(update=without_pod),
        datasets=list(places.values()),
        init_from=init_from,
        loop=round_note(resource),
    )
