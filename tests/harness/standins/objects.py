"""What the stand-ins do with Kubernetes objects."""

import copy
import random
import re
from datetime import UTC, datetime


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def seconds_since(timestamp):
    return (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()


def suffix():
    return "".join(random.choices("bcdfghjklmnpqrstvwxz2456789", k=5))


def is_label(name, longest):
    """Whether `name` is a DNS-1035 label of at most `longest` characters."""
    return len(name) <= longest and bool(re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", name))


def child_of(owner, api_version, kind, name, spec=None, labels=None, annotations=None):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    metadata = {
        "name": name,
        "namespace": owner["metadata"]["namespace"],
        "labels": labels or {},
        "annotations": annotations or {},
        "ownerReferences": [reference | {"controller": True, "blockOwnerDeletion": True}],
    }
    child = {"apiVersion": api_version, "kind": kind, "metadata": metadata}
    return child if spec is None else child | {"spec": spec}


def pod_from(owner, name, template, labels):
    template = copy.deepcopy(template)
    metadata = template.get("metadata", {})
    labels = metadata.get("labels", {}) | labels
    return child_of(owner, "v1", "Pod", name, template["spec"], labels, metadata.get("annotations"))


def variables(**values):
    return [{"name": name, "value": str(value)} for name, value in values.items()]


def owned(cluster, owner, kind):
    """The core objects of one kind that `owner` controls."""
    return [
        item
        for item in cluster.list("v1", kind, owner["metadata"]["namespace"])
        for reference in item["metadata"].get("ownerReferences", ())
        if reference["uid"] == owner["metadata"]["uid"]
    ]


def ensure(cluster, manifest):
    return cluster.get(manifest) or cluster.create(manifest)


def create_or_warn(cluster, owner, manifest, reason):
    """A refusal, such as a quota's, shows only as an Event on the owner."""
    answer = cluster.try_create(manifest)
    if not answer.ok:
        warn(cluster, owner, reason, f"Error creating: {answer.json()['message']}")
    answer.raise_for_status()


def has_condition(item, kind):
    conditions = item.get("status", {}).get("conditions", ())
    return any(entry["type"] == kind and entry["status"] == "True" for entry in conditions)


def is_terminating(item):
    return "deletionTimestamp" in item["metadata"]


def update_status(cluster, item, **fields):
    if any(item.get("status", {}).get(key) != value for key, value in fields.items()):
        cluster.patch_status(item, fields)


def warn(cluster, item, reason, message):
    """One Event for each object and reason."""
    metadata = item["metadata"]
    subject = {"kind": item["kind"], **{key: metadata[key] for key in ("name", "namespace", "uid")}}
    event = child_of(item, "v1", "Event", f"{metadata['name']}.{reason.lower()}")
    fields = {"involvedObject": subject, "type": "Warning", "reason": reason, "message": message}
    ensure(cluster, event | fields)
