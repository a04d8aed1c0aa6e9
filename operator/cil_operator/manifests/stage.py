"""A round's dataset or run, as an object that its loop owns."""

from cil_operator.owner import RETRY_ANNOTATION, Manifest, build_owner_reference
from cil_runtime.api.base import digest_of
from cil_runtime.api.resources import Key, Resource

DIGEST_ANNOTATION = "cil.dev/stage-digest"


def build_stage(loop: Manifest, stage: Resource) -> Manifest:
    body = stage.to_json()
    metadata = body["metadata"]
    if token := loop["metadata"].get("annotations", {}).get(RETRY_ANNOTATION):
        metadata["annotations"][RETRY_ANNOTATION] = token
    metadata["annotations"][DIGEST_ANNOTATION] = digest_of(body)
    owner = Key(loop["kind"], loop["metadata"]["name"])
    metadata["ownerReferences"] = [build_owner_reference(owner, loop["metadata"]["uid"])]
    return body


def updated_stage(existing: Manifest, wanted: Manifest) -> Manifest:
    """The wanted spec, keeping the labels and annotations that others have added."""
    metadata = existing["metadata"] | {
        part: existing["metadata"].get(part, {}) | wanted["metadata"][part]
        for part in ("labels", "annotations")
    }
    return existing | {"metadata": metadata, "spec": wanted["spec"]}
