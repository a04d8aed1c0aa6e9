"""An online loop as one standing job: which loops are, and how that job is run.

Its workers simulate, so they are set up as a dataset's. Its head learns, and is set up as a run's.
"""

from pydantic import ValidationError

from cil_runtime.api.dataset import DatasetSpec
from cil_runtime.api.errors import CilError, Reason, describe
from cil_runtime.api.partial import Fields, merged
from cil_runtime.api.resources import CILLoop
from cil_runtime.api.workload import PodSettings
from cil_runtime.loops.rounds import goes_online

# The lists of a pod's settings that the head needs from both parts, and what names an entry.
_NAMED_BY = {"env": "name", "volumes": "name", "volumeMounts": "mountPath"}


def is_standing(loop: CILLoop) -> bool:
    """A loop goes on as it began. Only one in stages has its recipe's version in its status."""
    status = loop.status
    if status and status.recipe_version:
        return False
    return bool(status and status.attempts) or goes_online(loop)


def job_spec(loop: CILLoop) -> DatasetSpec:
    """The Ray cluster, retries and deadlines of its job, with the head's `pod`."""
    spec, dataset, training = loop.spec, loop.spec.dataset, loop.spec.training
    fields = merged(
        _only(training, "retries", "deadlines"),
        {"head": _only(training.get("workers", {}), "resources")},
        _only(dataset, "retries", "deadlines", "head", "workers", "simulator", "tasks"),
        {"storage": spec.storage.to_json(), "suspend": spec.suspend, "scenesPerTask": 1},
        {"pod": _head_pod(loop)},
    )
    try:
        return DatasetSpec.model_validate(fields)
    except ValidationError as error:
        message = f"spec.dataset.{describe(error.errors()[0])}"
        raise CilError(Reason.INVALID_SETTINGS, message) from None


def worker_pod(loop: CILLoop) -> PodSettings:
    """A job has one account, and Kueue takes its priority from the head."""
    shared = _only(_head_pod(loop), "serviceAccountName", "priorityClassName")
    return PodSettings(**merged(shared, loop.spec.pod, loop.spec.dataset.get("pod", {})))


def _head_pod(loop: CILLoop) -> Fields:
    """The learner starts a simulator too, so it also gets the variables and volumes of those."""
    parts = loop.spec.dataset, loop.spec.training
    playing, learning = (merged(loop.spec.pod, part.get("pod", {})) for part in parts)
    joined = {
        field: list({e.get(key): e for p in (playing, learning) for e in p.get(field, [])}.values())
        for field, key in _NAMED_BY.items()
    }
    return merged(playing, parts[1].get("pod", {}), joined)


def _only(fields: Fields, *names: str) -> Fields:
    return {name: fields[name] for name in names if name in fields}
