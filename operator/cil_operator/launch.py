"""Creates and deletes an attempt's objects, and touches only those that the resource owns."""

import re
import time
from collections.abc import Mapping
from http import HTTPStatus

from cil_operator.backends.backend import Backend
from cil_operator.backends.child import BACKENDS, build_attempt, next_backend
from cil_operator.decisions.facts import Child, because
from cil_operator.kube import ApiError, Kube, NotServed
from cil_operator.manifests.access import build_shared
from cil_operator.manifests.sizing import NamespaceRules
from cil_operator.owner import (
    LIMIT_RANGE,
    RESOURCE_QUOTA,
    SERVICE_ACCOUNT,
    ApiKind,
    Manifest,
    Owner,
)
from cil_operator.settings import Settings
from cil_runtime.api.base import digest_of
from cil_runtime.api.errors import Reason
from cil_runtime.api.location import Location
from cil_runtime.api.resources import Key
from cil_runtime.api.status import Cause, StatusReason

_INVALID = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
# A webhook or a ValidatingAdmissionPolicy chooses its own status code, so only the words tell.
_DENIED = re.compile("denied (the )?request")
_REFUSED = (HTTPStatus.FORBIDDEN, HTTPStatus.INTERNAL_SERVER_ERROR)
_CONTENT = ("rules", "subjects", "spec")
_DIGEST_ANNOTATION = "cil.dev/spec-digest"
_WEBHOOK_CACHE_SECONDS = 1


class _NotOurs(Exception):
    """Someone else's object has the name."""


def launch(
    kube: Kube, owner: Owner, stored_at: Mapping[Key, Location], attempt: int, settings: Settings
) -> Child | Cause:
    """The new child, or why there is none."""
    backend, namespace = next_backend(owner, settings), owner.namespace
    try:
        # Asking first keeps a resource that waits here from causing writes.
        if existing := kube.get(backend.kind, namespace, owner.child_name(attempt)):
            return backend.read(_owned(owner, existing))
        account = owner.resource.spec.pod.service_account_name
        if account and kube.get(SERVICE_ACCOUNT, namespace, account) is None:
            message = f"spec.pod.serviceAccountName: this namespace has no account {account}."
            return because(StatusReason.MISSING_SERVICE_ACCOUNT, message)
        _ensure_shared(kube, owner, settings)
        rules = NamespaceRules.read(
            kube.select(LIMIT_RANGE, namespace), kube.select(RESOURCE_QUOTA, namespace)
        )
        objects = build_attempt(owner, stored_at, attempt, settings, rules)
        return backend.read(_create_child(kube, owner, backend, objects))
    except NotServed:
        return backend.not_installed
    except _NotOurs as taken:
        return because(StatusReason.NAME_CONFLICT, f"{taken} exists, and isn't this resource's.")
    except ApiError as error:
        return refusal(error)


def refusal(error: ApiError) -> Cause:
    """Why the API server would not take an object. Any other error is raised again."""
    # A quota or a policy said no, or an admission webhook is down.
    if error.status in _REFUSED or _DENIED.search(error.message):
        return because(StatusReason.CREATION_REFUSED, error.message)
    if error.status in _INVALID:
        return because(Reason.INVALID_SETTINGS, f"The API server refused it: {error.message}")
    raise error


def release(kube: Kube, owner: Owner, child: Child, *, dependents_first: bool) -> None:
    """Deletes an attempt's objects. A companion that a crash leaves goes with the resource."""
    backend, place = BACKENDS[child.kind], (owner.namespace, child.name)
    kube.delete(backend.kind, *place, child.uid, dependents_first=dependents_first)
    for kind in backend.companions:
        if (body := kube.get(kind, *place)) and owner.owns(body):
            kube.delete(kind, *place, body["metadata"]["uid"], dependents_first=False)


def _create_child(kube: Kube, owner: Owner, backend: Backend, objects: list[Manifest]) -> Manifest:
    *companions, child = objects
    written = False
    for kind, wanted in zip(backend.companions, companions, strict=True):
        written |= _ensure_companion(kube, owner, kind, wanted)
    try:
        return kube.create(backend.kind, child)
    except ApiError as error:
        if not (written and _DENIED.search(error.message)):
            raise
    # A webhook that looks for the companion reads a cache, which may not have it yet.
    time.sleep(_WEBHOOK_CACHE_SECONDS)
    return kube.create(backend.kind, child)


def _ensure_companion(kube: Kube, owner: Owner, kind: ApiKind, wanted: Manifest) -> bool:
    """Create the companion, or replace one that has an older spec. Returns whether it did.

    An older one is there if the API server refused its child and the resource was then edited.
    """
    name, digest = wanted["metadata"]["name"], digest_of(wanted["spec"])
    if existing := kube.get(kind, owner.namespace, name):
        metadata = _owned(owner, existing)["metadata"]
        if metadata.get("annotations", {}).get(_DIGEST_ANNOTATION) == digest:
            return False
        kube.delete(kind, owner.namespace, name, metadata["uid"], dependents_first=False)
    wanted["metadata"]["annotations"][_DIGEST_ANNOTATION] = digest
    kube.create(kind, wanted)
    return True


def _owned(owner: Owner, body: Manifest) -> Manifest:
    if not owner.owns(body):
        raise _NotOurs(f"{body['kind']} {body['metadata']['name']}")
    return body


def _ensure_shared(kube: Kube, owner: Owner, settings: Settings) -> None:
    """They are made in order, so once one is missing the rest are created without asking.

    If one of those does exist, the conflict starts the reconcile again, which then finds it.
    """
    missing = False
    for kind, wanted in build_shared(owner, settings).items():
        existing = None if missing else kube.get(kind, owner.namespace, owner.name)
        if existing is None:
            kube.create(kind, wanted)
            missing = True
            continue
        # An edit may have named another service account since the last attempt.
        updated = _owned(owner, existing) | {key: wanted[key] for key in _CONTENT if key in wanted}
        if updated != existing:
            kube.replace(kind, updated)
