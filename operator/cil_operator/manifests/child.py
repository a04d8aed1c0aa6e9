"""One attempt's child: a RayJob for a dataset, a PyTorchJob for a run."""

from collections.abc import Mapping

from cil_operator.manifests.pods import PodBuilder
from cil_operator.manifests.pytorchjob import build_pytorchjob_spec
from cil_operator.manifests.rayjob import build_rayjob_spec
from cil_operator.owner import ATTEMPT_LABEL, RECORD_ANNOTATION, Manifest, Owner
from cil_operator.settings import Settings
from cil_runtime.api.location import Location
from cil_runtime.api.resources import CILDataset, Key
from cil_runtime.api.status import Attempt
from cil_runtime.messages.job import ReportTarget, build_job

_KUEUE = "kueue.x-k8s.io/"


def build_child(
    owner: Owner, stored_at: Mapping[Key, Location], attempt: int, settings: Settings
) -> Manifest:
    """`stored_at` is the `spec.storage` of each resource that the owner depends on."""
    resource, name = owner.resource, owner.child_name(attempt)
    report = ReportTarget(config_map=owner.name)
    job = build_job(resource, stored_at, attempt, report, owner=owner.uid)
    pods = PodBuilder(owner, job, settings)
    if isinstance(resource, CILDataset):
        spec, size = build_rayjob_spec(pods, resource.spec.workers), resource.spec.scenes_per_task
    else:
        spec, size = build_pytorchjob_spec(pods, resource.spec.workers), None
    child = owner.build_object(owner.child_kind, name, spec=spec)
    child["metadata"]["labels"] |= _kueue_labels(owner) | {ATTEMPT_LABEL: str(attempt)}
    # If the operator dies before it has written status, the child says what it was started for.
    record = Attempt(
        child=name, spec_digest=owner.spec_digest, generation=owner.generation, scenes_per_task=size
    )
    child["metadata"]["annotations"][RECORD_ANNOTATION] = record.model_dump_json(exclude_none=True)
    return child


def _kueue_labels(owner: Owner) -> dict[str, str]:
    labels = owner.resource.metadata.labels or {}
    passed = {name: value for name, value in labels.items() if name.startswith(_KUEUE)}
    queue = owner.resource.spec.pod.queue_name
    return passed | ({f"{_KUEUE}queue-name": queue} if queue else {})
