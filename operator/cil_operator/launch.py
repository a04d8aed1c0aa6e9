"""Creates an attempt's objects. What exists already is reused only if the resource owns it."""

import re
from collections.abc import Mapping
from http import HTTPStatus

from cil_operator.decisions.facts import Child, because
from cil_operator.kube import ApiError, Kube, NotServed
from cil_operator.manifests.access import build_shared
from cil_operator.manifests.child import build_child
from cil_operator.owner import RAY_JOB, ApiKind, Manifest, Owner
from cil_operator.settings import Settings
from cil_runtime.api.errors import Reason
from cil_runtime.api.location import Location
from cil_runtime.api.resources import Key
from cil_runtime.api.status import Cause, StatusReason

_INVALID = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
# A webhook or a ValidatingAdmissionPolicy chooses its own status code, so only the words tell.
_DENIED = re.compile("denied (the )?request")
_REFUSED = (HTTPStatus.FORBIDDEN, HTTPStatus.INTERNAL_SERVER_ERROR)
_CONTENT = ("rules", "subjects", "spec")


class _NotOurs(Exception):
    """Someone else's object has the name."""


def launch(
    kube: Kube, owner: Owner, stored_at: Mapping[Key, Location], attempt: int, settings: Settings
) -> Child | Cause:
    """The new child, or why there is none."""
    kind, name = owner.child_kind, owner.child_name(attempt)
    try:
        # Asking first keeps a resource that waits here from causing writes.
        if existing := kube.get(kind, owner.namespace, name):
            return Child.read(_owned(owner, existing))
        _ensure_shared(kube, owner, settings)
        return Child.read(kube.create(kind, build_child(owner, stored_at, attempt, settings)))
    except NotServed:
        if kind == RAY_JOB:
            reason, missing = StatusReason.KUBERAY_NOT_INSTALLED, "KubeRay"
        else:
            reason = StatusReason.TRAINING_OPERATOR_NOT_INSTALLED
            missing = "the Kubeflow training operator"
        return because(reason, f"The cluster has no {kind.kind}. Install {missing}.")
    except _NotOurs as taken:
        return because(StatusReason.NAME_CONFLICT, f"{taken} exists, and isn't this resource's.")
    except ApiError as error:
        # A quota or a policy said no, or an admission webhook is down.
        if error.status in _REFUSED or _DENIED.search(error.message):
            return because(StatusReason.CREATION_REFUSED, error.message)
        if error.status in _INVALID:
            return because(Reason.INVALID_SETTINGS, f"The API server refused it: {error.message}")
        raise


def _owned(owner: Owner, body: Manifest) -> Manifest:
    if not owner.owns(body):
        raise _NotOurs(f"{body['kind']} {body['metadata']['name']}")
    return body


def _ensure_shared(kube: Kube, owner: Owner, settings: Settings) -> None:
    """They are made in order, so once one is missing the rest are created without asking."""
    missing = False
    for kind, wanted in build_shared(owner, settings).items():
        if missing and _try_create(kube, kind, wanted):
            continue
        if existing := kube.get(kind, owner.namespace, owner.name):
            _update(kube, owner, kind, existing, wanted)
        else:
            kube.create(kind, wanted)
            missing = True


def _try_create(kube: Kube, kind: ApiKind, wanted: Manifest) -> bool:
    try:
        kube.create(kind, wanted)
    except ApiError as error:
        if error.status != HTTPStatus.CONFLICT:
            raise
        return False
    return True


def _update(kube: Kube, owner: Owner, kind: ApiKind, existing: Manifest, wanted: Manifest) -> None:
    # An edit may have named another service account since the last attempt.
    updated = _owned(owner, existing) | {key: wanted[key] for key in _CONTENT if key in wanted}
    if updated != existing:
        kube.replace(kind, updated)
