"""Creates and deletes an attempt's objects, and touches only those that the resource owns."""

import re
import time
from contextlib import suppress
from http import HTTPStatus

from cil_operator.backends import BACKENDS, build_child, read_child
from cil_operator.backends.torchrun import build_training_runtime
from cil_operator.decisions.facts import Child, because
from cil_operator.kube import ApiError, Kube, NotServed
from cil_operator.manifests.access import build_shared
from cil_operator.manifests.pods import PodBuilder
from cil_operator.manifests.sizing import NamespaceRules
from cil_operator.owner import (
    LIMIT_RANGE,
    RESOURCE_QUOTA,
    SERVICE_ACCOUNT,
    TRAIN_JOB,
    TRAINING_RUNTIME,
    ApiKind,
    Manifest,
    Owner,
)
from cil_operator.settings import Settings
from cil_runtime.api.base import digest_of
from cil_runtime.api.dataset import DatasetSpec
from cil_runtime.api.errors import Reason
from cil_runtime.api.status import Cause, StatusReason
from cil_runtime.messages.job import Job, LoopJob

_INVALID = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
# A webhook or a ValidatingAdmissionPolicy chooses its own status code, so only the words tell.
_DENIED = re.compile("denied (the )?request")
_REFUSED = (HTTPStatus.FORBIDDEN, HTTPStatus.INTERNAL_SERVER_ERROR)
_DIGEST_ANNOTATION = "cil.dev/spec-digest"


class _NotOurs(Exception):
    """Someone else's object has the name."""


def launch(kube: Kube, owner: Owner, job: Job | LoopJob, settings: Settings) -> Child | Cause:
    """The new child, or why there is none."""
    spec, namespace = owner.spec, owner.namespace
    chosen = "RayJob" if isinstance(spec, DatasetSpec) else spec.backend or settings.backend
    backend = BACKENDS[chosen]
    try:
        # Asking first keeps a resource that waits here from causing writes.
        if existing := _get_own(kube, owner, backend.kind, owner.child_name(job.attempt)):
            return read_child(existing)
        account = spec.pod.service_account_name
        if account and kube.get(SERVICE_ACCOUNT, namespace, account) is None:
            message = f"spec.pod.serviceAccountName: this namespace has no account {account}."
            return because(StatusReason.MISSING_SERVICE_ACCOUNT, message)
        _ensure_shared(kube, owner, settings)
        limits = (kube.select(kind, namespace) for kind in (LIMIT_RANGE, RESOURCE_QUOTA))
        pods = PodBuilder(owner, job, settings, NamespaceRules(*limits))
        child = build_child(backend, pods)
        if backend.kind is TRAIN_JOB and _ensure_runtime(kube, pods):
            with suppress(ApiError):
                return read_child(kube.create(backend.kind, child))
            # Trainer's webhook looks for the runtime in a cache, which may not have had it yet.
            time.sleep(1)
        return read_child(kube.create(backend.kind, child))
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


def release(kube: Kube, owner: Owner, child: Child, *, has_pods: bool) -> None:
    """Deletes an attempt's objects. A runtime that a crash leaves goes with the resource."""
    kind, place = BACKENDS[child.kind].kind, (owner.namespace, child.name)
    # KubeRay keeps its finalizer while the RayCluster exists without its token's Secret, and such
    # a cluster has no pods. With pods, one on a lost node would keep the child for good.
    kube.delete(kind, *place, child.uid, dependents_first=child.has_finalizer and not has_pods)
    if kind is TRAIN_JOB and (body := kube.get(TRAINING_RUNTIME, *place)) and owner.owns(body):
        kube.delete(TRAINING_RUNTIME, *place, body["metadata"]["uid"])


def _ensure_runtime(kube: Kube, pods: PodBuilder) -> bool:
    """Create a TrainJob's runtime, or replace one that has an older spec. Returns whether it did.

    An older one is there if the API server refused its child and the resource was then edited.
    """
    owner, name, wanted = pods.owner, pods.child_name, build_training_runtime(pods)
    digest = wanted["metadata"]["annotations"][_DIGEST_ANNOTATION] = digest_of(wanted["spec"])
    if existing := _get_own(kube, owner, TRAINING_RUNTIME, name):
        if existing["metadata"].get("annotations", {}).get(_DIGEST_ANNOTATION) == digest:
            return False
        kube.delete(TRAINING_RUNTIME, owner.namespace, name, existing["metadata"]["uid"])
    kube.create(TRAINING_RUNTIME, wanted)
    return True


def _ensure_shared(kube: Kube, owner: Owner, settings: Settings) -> None:
    for kind, content in build_shared(owner, settings).items():
        existing = _get_own(kube, owner, kind, owner.name)
        if existing is None:
            kube.create(kind, owner.build_object(kind, **content))
        # An edit may have named another service account since the last attempt.
        elif existing | content != existing:
            kube.replace(kind, existing | content)


def _get_own(kube: Kube, owner: Owner, kind: ApiKind, name: str) -> Manifest | None:
    body = kube.get(kind, owner.namespace, name)
    if body and not owner.owns(body):
        raise _NotOurs(f"{kind.kind} {name}")
    return body
