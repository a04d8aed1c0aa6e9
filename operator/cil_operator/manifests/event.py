"""An Event about a resource."""

from datetime import datetime

from cil_operator.owner import EVENT, Manifest
from cil_runtime.api.status import Cause


def build_event(resource: Manifest, cause: Cause, now: datetime, *, warning: bool) -> Manifest:
    metadata = resource["metadata"]
    stem = metadata["name"][:40].rstrip("-.")
    return {
        "apiVersion": EVENT.api_version,
        "kind": EVENT.kind,
        "metadata": {"generateName": f"{stem}.", "namespace": metadata["namespace"]},
        "involvedObject": {
            "apiVersion": resource["apiVersion"],
            "kind": resource["kind"],
            **{field: metadata[field] for field in ("namespace", "name", "uid")},
        },
        "type": "Warning" if warning else "Normal",
        "reason": cause.reason,
        "message": cause.message,
        "source": {"component": "cil-operator"},
        "firstTimestamp": now.isoformat(),
        "lastTimestamp": now.isoformat(),
        "count": 1,
    }
