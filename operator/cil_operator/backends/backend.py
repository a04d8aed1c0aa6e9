"""What the operator needs from a kind of child, and what reading any of them has in common."""

from datetime import datetime
from typing import Protocol

from cil_operator.decisions.facts import Child, because
from cil_operator.manifests.pods import PodBuilder
from cil_operator.owner import RECORD_ANNOTATION, ApiKind, Manifest
from cil_runtime.api.status import Cause, StatusReason


class Backend(Protocol):
    """One upstream controller's job, as the child of an attempt."""

    kind: ApiKind
    companions: tuple[ApiKind, ...]
    """The kinds of the other objects that an attempt needs. Each has the child's name."""
    not_installed: Cause
    kueue_integration: str
    """The name by which Kueue's configuration enables this kind."""

    def build(self, pods: PodBuilder) -> list[Manifest]:
        """One object for each companion, then the child, which is suspended if it has a queue."""

    def read(self, body: Manifest) -> Child: ...


def read_metadata(body: Manifest) -> Child:
    """The part of a child that doesn't depend on its kind."""
    metadata = body["metadata"]
    created = metadata.get("creationTimestamp")
    return Child(
        name=metadata["name"],
        uid=metadata["uid"],
        record=metadata.get("annotations", {}).get(RECORD_ANNOTATION),
        kind=body["kind"],
        created_at=datetime.fromisoformat(created) if created else None,
        deleting="deletionTimestamp" in metadata,
        has_finalizer=bool(metadata.get("finalizers")),
    )


def true_conditions(body: Manifest) -> dict[str, Manifest]:
    conditions = body.get("status", {}).get("conditions", [])
    return {entry["type"]: entry for entry in conditions if entry["status"] == "True"}


def no_result(child: Child) -> Cause:
    return because(StatusReason.NO_RESULT, f"{child} says it succeeded, but reported no result.")
