"""Builds a network or an encoder from its name, and says where its own code went wrong."""

import inspect
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, cast

import torch
from torch import nn

from cil_runtime.api.errors import CilError, Reason, suggestion
from cil_runtime.formats.camera_encoder import camera_options
from cil_runtime.formats.recipes import EncoderRecipe
from cil_runtime.model.config import ModelConfig
from cil_runtime.model.protocol import NetworkModule as NetworkModule
from cil_runtime.model.senses.encoder import CameraEncoder
from cil_runtime.model.senses.network import Masked, Perceiving
from cil_runtime.simulators.registry import resolve_path
from cil_runtime.spaces import ObservationSchema

NETWORK_GROUP = "cil.networks"
ENCODER_GROUP = "cil.encoders"
_NETWORKS = {
    "gru": "cil_runtime.model.gru:ActorCritic",
    "mlp": "cil_runtime.model.mlp:MLP",
    "act": "cil_runtime.model.lerobot_policies:Act",
    "diffusion": "cil_runtime.model.lerobot_policies:Diffusion",
}
_ENCODERS = {"camera": "cil_runtime.model.senses.encoder:CameraEncoder"}
_BUILT_IN = {NETWORK_GROUP: _NETWORKS, ENCODER_GROUP: _ENCODERS}
# A message must fit into a status.
_TRACEBACK_CHARACTERS = 1500
_OUR_FOLDERS = (str(Path(__file__).parents[1]), str(Path(torch.__file__).parent))


def build_network(config: ModelConfig) -> NetworkModule:
    """A network with fresh weights, drawn from torch's generator."""
    settings, inputs = config.settings, config.inputs
    with blaming_network("while it was being built"):
        if inputs is None:
            return _build_named(config)
        if not settings.is_built_in:
            return cast(NetworkModule, Masked(config, inputs, _build_named))
        schema = config.observation_schema
        if options := camera_options(settings):
            encoder = CameraEncoder(inputs, len(schema.features), config.tasks, options)
        elif settings.encoder:
            encoder = build_encoder(settings.encoder, schema)
        return cast(NetworkModule, Perceiving(config, inputs, encoder, _build_named))


def _build_named(config: ModelConfig) -> NetworkModule:
    """The one that `spec.model` names, without what `spec.inputs` puts in front of it."""
    settings = config.settings
    options = settings.options or {} if settings.name else settings.to_json()
    factory = load_network(settings.name or "gru")
    sizes = {camera.name: camera.size for camera in config.cameras}
    asked = {"cameras": sizes} if "cameras" in inspect.signature(factory).parameters else {}
    network: NetworkModule = factory(
        config.observation_schema, config.action_spec, config.tasks, dict(options), **asked
    )
    return network


def build_encoder(recipe: EncoderRecipe, schema: ObservationSchema) -> Any:
    encoder = load_encoder(recipe.name)(schema, dict(recipe.options))
    if not isinstance(getattr(encoder, "width", None), int):
        raise TypeError(f"{recipe.name} must set `width`, the size of its output, to an int")
    return encoder


def load_weights(network: nn.Module, weights: Mapping[str, torch.Tensor]) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise CilError(
            Reason.NETWORK_FAILED,
            f"the stored weights don't fit the network, whose code may have changed: {error}",
        ) from error


def load_network(name: str) -> Any:
    return _load(name, NETWORK_GROUP, "spec.model.name", ("initial_state", "losses", "act"))


def load_encoder(name: str) -> Any:
    return _load(name, ENCODER_GROUP, "spec.model.encoder.name", ())


def _load(name: str, group: str, field: str, methods: tuple[str, ...]) -> Any:
    path = name if ":" in name else _BUILT_IN[group].get(name) or _entry_point(name, group, field)
    with blaming_network(f"while {path} was being imported"):
        try:
            found = resolve_path(path)
        except (AttributeError, ModuleNotFoundError) as error:
            # Anything that is missing deeper down is the plug-in's fault, and needs its traceback.
            if _plug_in_frames(error):
                raise
            raise CilError(
                Reason.INVALID_SETTINGS, f"{field}: can't load {path!r}: {error}"
            ) from error
    # A stored policy names this class, and must not be able to have just anything called.
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise CilError(Reason.INVALID_SETTINGS, f"{field}: {path!r} is not a torch.nn.Module class")
    if missing := [method for method in methods if not hasattr(found, method)]:
        raise CilError(Reason.INVALID_SETTINGS, f"{field}: {path!r} has no {' or '.join(missing)}")
    return found


def _entry_point(name: str, group: str, field: str) -> str:
    installed = {entry.name: entry.value for entry in entry_points(group=group)}
    if name not in installed:
        hint = suggestion(name, [*_BUILT_IN[group], *installed]) or (
            f"; give an import path module:Class, or an entry point of the group {group}"
        )
        raise CilError(Reason.INVALID_SETTINGS, f"{field}: unknown name {name!r}{hint}")
    return installed[name]


@contextmanager
def blaming_network(activity: str) -> Iterator[None]:
    """Turn an exception into a failure that isn't retried, with the plug-in's own traceback."""
    try:
        yield
    # A full or failing GPU may be another matter on the next attempt's node.
    except (CilError, torch.OutOfMemoryError, torch.AcceleratorError):
        raise
    except Exception as error:
        frames = "".join(traceback.format_list(_plug_in_frames(error)))
        what = "".join(traceback.format_exception_only(error))[:400]
        message = f"the network failed {activity}:\n{frames[-_TRACEBACK_CHARACTERS:]}{what}"
        raise CilError(Reason.NETWORK_FAILED, message.rstrip()) from error


def _plug_in_frames(error: Exception) -> list[traceback.FrameSummary]:
    plumbing = ("contextlib.py", "pkgutil.py", "importlib/__init__.py", ">")
    return [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not (frame.filename.startswith(_OUR_FOLDERS) or frame.filename.endswith(plumbing))
    ]
