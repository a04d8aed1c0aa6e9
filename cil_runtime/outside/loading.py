"""Works out what kind of policy it was given, and loads it."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cil_runtime.api.base import digest_of
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import POLICY_NAME, Location
from cil_runtime.outside import actors
from cil_runtime.outside.environment import Environment
from cil_runtime.outside.onnx_file import Onnx
from cil_runtime.outside.stable_baselines import StableBaselines, Trained
from cil_runtime.plugins import PROVIDED, Plugins
from cil_runtime.storage import Store, file_checksum, open_store
from cil_runtime.storage.best_round import resolve_run

if TYPE_CHECKING:
    from cil_runtime.model import Policy

Source = str | Location
"""`module:name`, or where a policy is stored."""

POLICIES = Plugins("policy", "the policy", "cil.policies", {}, Reason.INVALID_SETTINGS)


def source_of(text: str, **access: Any) -> Source:
    """From a command's argument. `access` has the other fields of a `Location`."""
    if re.fullmatch(POLICY_NAME, text) and not Path(text).exists():
        return text
    return Location(uri=text if "/" in text or ":" not in text else f"./{text}", **access)


def provide(policy: Any) -> Source:
    """From whatever a caller has. A worker needs `PROVIDED`'s entry for a name, if it has one."""
    if isinstance(policy, str | Path | Location):
        return policy if isinstance(policy, Location) else source_of(str(policy))
    named = policy if hasattr(policy, "__qualname__") else type(policy)
    name = re.sub(r"\W", "", named.__name__)
    # An instance's name mustn't hide its class, or suggest that importing it gives the same.
    path = f"{named.__module__}:{name}" if named is policy else f"__main__:my_{name}"
    with POLICIES.blaming("to load"):
        PROVIDED[path] = _portable(policy)
    return path


def is_outside(source: Source) -> bool:
    """Whether it is anything but a stored policy of cil's own."""
    if isinstance(source, str):
        return True
    return source.uri.endswith((".zip", ".onnx")) or bool(_checkpoint(source))


def own_policy(source: Source) -> "Policy | None":
    """The policy, if it is one of cil's own, stored or live."""
    if isinstance(source, str):
        return PROVIDED[source] if hasattr(PROVIDED.get(source), "act_batch") else None
    if is_outside(source):
        return None
    from cil_runtime.model import load_policy

    return load_policy(source)


def stored_identity(location: Location) -> str | None:
    """A digest of a stored policy, wherever it is. None if it is gone."""
    from cil_runtime.model.store import stored_digest

    try:
        if location.uri.endswith(".onnx"):
            with _file(location) as (path, _, _):
                return file_checksum(path)
        if not (checkpoint := _checkpoint(location)):
            return stored_digest(open_store(resolve_run(location)[0]))
    except CilError as error:
        if error.reason == Reason.NOT_FOUND:
            return None
        raise
    checksums = {}
    for key in (each.key for each in checkpoint.list()):
        if "/" not in key and key.endswith((".json", ".safetensors")):
            with checkpoint.local_copy(key) as copy:
                checksums[key] = copy and file_checksum(copy)
    return digest_of(checksums)


def load_actor(source: Source, environment: Environment) -> actors.Actor:
    """The environment has been reset."""
    if isinstance(source, str):
        return _actor_of(_portable(POLICIES.load(source)), environment)
    if source.uri.endswith(".onnx"):
        with _file(source) as (path, _, _):
            return Onnx(path, environment)
    # Before another library imports torch's optimisers, which need the guard that this brings.
    from cil_runtime.model import load_policy

    if source.uri.endswith(".zip"):
        with _file(source) as place:
            return StableBaselines(Trained.read(*place), environment)
    if checkpoint := _checkpoint(source):
        from cil_runtime.outside.lerobot_checkpoint import LeRobot

        return LeRobot(checkpoint, environment)
    return actors.Own(load_policy(source), environment)


@contextmanager
def _file(location: Location) -> Iterator[tuple[Path, Store, str]]:
    """A local copy, the folder that the file is in, and its name there."""
    folder, slash, name = location.uri.rpartition("/")
    store = open_store(location.model_copy(update={"uri": folder + slash or "."}))
    with store.local_copy(name) as path:
        if path is None:
            raise CilError(Reason.NOT_FOUND, "there is no such file")
        yield path, store, name


def _checkpoint(location: Location) -> Store | None:
    """The folder with a LeRobot policy's `config.json`: this one, or the usual one within it."""
    root = open_store(location)
    places = root, root.child("pretrained_model"), root.child("checkpoints/last/pretrained_model")
    return next((place for place in places if place.read_tagged("config.json")), None)


def _portable(policy: Any) -> Any:
    parts = policy if isinstance(policy, tuple) else (policy,)
    if hasattr(parts[0], "get_vec_normalize_env"):
        return Trained.of(*parts)
    # A model's `policy` alone, which is also what the imitation library trains.
    return Trained.of_policy(*parts) if hasattr(parts[0], "obs_to_tensor") else policy


def _actor_of(policy: Any, environment: Environment) -> actors.Actor:
    if inspect.isclass(policy):
        policy = policy()
    if isinstance(policy, Trained):
        return StableBaselines(policy, environment)
    if hasattr(policy, "act_batch"):
        return actors.Own(policy, environment)
    if hasattr(policy, "act"):
        return actors.Instance(policy)
    if callable(policy):
        return actors.Function(policy)
    raise ValueError(
        f"a {type(policy).__name__} is not a function act(observation), and has no such method"
    )
