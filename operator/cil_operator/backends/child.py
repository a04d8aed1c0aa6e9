"""Which back end runs an attempt, and the objects that start it."""

from collections.abc import Mapping

from cil_operator.backends.backend import Backend
from cil_operator.backends.pytorchjob import PyTorchJob
from cil_operator.backends.rayjob import RayJob
from cil_operator.backends.trainjob import TrainJob
from cil_operator.manifests.pods import PodBuilder
from cil_operator.manifests.sizing import NamespaceRules
from cil_operator.owner import ATTEMPT_LABEL, RECORD_ANNOTATION, Manifest, Owner
from cil_operator.settings import Settings
from cil_runtime.api.location import Location
from cil_runtime.api.resources import CILDataset, Key
from cil_runtime.api.status import Attempt
from cil_runtime.messages.job import ReportTarget, build_job

_BY_RESOURCE: dict[str, list[Backend]] = {
    "CILDataset": [RayJob()],
    "CILTrainingRun": [PyTorchJob(), TrainJob()],
}
BACKENDS = {backend.kind.kind: backend for each in _BY_RESOURCE.values() for backend in each}
"""By the kind of their child."""


def possible_backends(owner: Owner) -> list[Backend]:
    return _BY_RESOURCE[owner.resource.kind]


def next_backend(owner: Owner, settings: Settings) -> Backend:
    """An attempt that has started keeps its own, whatever the spec and the chart now say."""
    if isinstance(owner.resource, CILDataset):
        return possible_backends(owner)[0]
    return BACKENDS[owner.resource.spec.backend or settings.backend]


def build_attempt(
    owner: Owner,
    stored_at: Mapping[Key, Location],
    attempt: int,
    settings: Settings,
    rules: NamespaceRules,
) -> list[Manifest]:
    """In the order of their creation, which ends with the child.

    `stored_at` is the `spec.storage` of each resource that the owner depends on.
    """
    resource, backend = owner.resource, next_backend(owner, settings)
    report = ReportTarget(config_map=owner.name)
    job = build_job(resource, stored_at, attempt, report, owner=owner.uid)
    *companions, child = backend.build(PodBuilder(owner, job, settings, rules))
    child["metadata"]["labels"] |= owner.kueue_labels | {ATTEMPT_LABEL: str(attempt)}
    # If the operator dies before it has written status, the child says what it was started for.
    record = Attempt(
        child=owner.child_name(attempt),
        backend=backend.kind.kind,
        spec_digest=owner.spec_digest,
        generation=owner.generation,
        scenes_per_task=resource.spec.scenes_per_task if isinstance(resource, CILDataset) else None,
    )
    child["metadata"]["annotations"][RECORD_ANNOTATION] = record.model_dump_json(exclude_none=True)
    return [*companions, child]
