"""An Event about a resource."""

from datetime import datetime

from cil_operator.owner import EVENT, Manifest, Owner
from cil_runtime.api.status import Cause


def build_event(owner: Owner, cause: Cause, now: datetime, *, warning: bool) -> Manifest:
    resource = owner.resource
    return {
        "apiVersion": EVENT.api_version,
        "kind": EVENT.kind,
        "metadata": {"generateName": f"{owner.name}.", "namespace": owner.namespace},
        "involvedObject": {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "namespace": owner.namespace,
            "name": resource.metadata.name,
            "uid": owner.uid,
        },
        "type": "Warning" if warning else "Normal",
        "reason": cause.reason,
        "message": cause.message,
        "source": {"component": "cil-operator"},
        "firstTimestamp": now.isoformat(),
        "lastTimestamp": now.isoformat(),
        "count": 1,
    }
