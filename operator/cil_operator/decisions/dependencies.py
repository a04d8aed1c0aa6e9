"""Whether the resources and places that a resource reads allow it to start."""

from collections.abc import Callable, Iterable, Mapping

from cil_operator.decisions.facts import because
from cil_operator.owner import Manifest, Owner
from cil_runtime.api.errors import Reason
from cil_runtime.api.location import Location
from cil_runtime.api.resources import Key
from cil_runtime.api.status import Cause, Phase, StatusReason


def storage_of(found: Mapping[Key, Manifest]) -> dict[Key, Location]:
    return {
        key: Location.model_validate(body["spec"]["storage"], extra="ignore")
        for key, body in found.items()
    }


def find_cycle(start: Key, waits_for: Callable[[Key], Iterable[Key]]) -> list[Key] | None:
    """A chain of resources from `start` back to itself, each waiting for the next."""
    paths, visited = [[start]], {start}
    while paths:
        path = paths.pop()
        for key in waits_for(path[-1]):
            if key == start:
                return [*path, start]
            if key not in visited:
                visited.add(key)
                paths.append([*path, key])
    return None


def dependency_blocker(
    owner: Owner, found: Mapping[Key, Manifest], cycle: list[Key] | None, *, pinned: bool
) -> Cause | None:
    """Why the resource can't start yet.

    A run that has `pinned` its datasets' versions doesn't wait for them while they grow.
    """
    stored_at = storage_of(found)
    for field, source in {"spec.storage": owner.spec.storage, **owner.inputs}.items():
        place = stored_at.get(source) if isinstance(source, Key) else source
        if place and not owner.spec.pod.persists(place):
            return because(
                Reason.INVALID_SETTINGS,
                f"{field}: {place.uri} is not on a persistent volume in spec.pod.volumeMounts. "
                "Mount one there, or use s3://.",
            )
    if missing := [key for key in owner.dependencies if key not in found]:
        message = f"{_listed(missing)} is not in this namespace."
        return because(StatusReason.DEPENDENCY_MISSING, message)
    waiting = [key for key, other in found.items() if _phase(other) != Phase.SUCCEEDED]
    if pinned or not waiting:
        return None
    if cycle:
        chain = " -> ".join(map(str, cycle))
        return because(StatusReason.DEPENDENCY_CYCLE, f"Each waits for the next: {chain}")
    if failed := [key for key in waiting if _phase(found[key]) == Phase.FAILED]:
        message = f"{_listed(failed)} has failed. This starts once that is retried and succeeds."
        return because(StatusReason.DEPENDENCY_FAILED, message)
    return because(StatusReason.WAITING_FOR_DEPENDENCY, f"Waiting for {_listed(waiting)}.")


def _phase(body: Manifest) -> str | None:
    """None while its status describes an older spec."""
    status = body.get("status", {})
    current = status.get("observedGeneration") == body["metadata"]["generation"]
    return status["phase"] if current else None


def _listed(keys: list[Key]) -> str:
    return ", ".join(map(str, keys))
