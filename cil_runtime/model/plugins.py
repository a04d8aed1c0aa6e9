"""Builds a network or an encoder from its name."""

import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import torch
from torch import nn

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.formats.camera_encoder import camera_options
from cil_runtime.formats.recipes import EncoderRecipe, ModelRecipe
from cil_runtime.model.added_critic import WithCritic
from cil_runtime.model.config import ModelConfig, Moments, Normalisation
from cil_runtime.model.protocol import NetworkModule as NetworkModule
from cil_runtime.model.senses.encoder import CameraEncoder
from cil_runtime.model.senses.network import Masked, Perceiving
from cil_runtime.plugins import Plugins
from cil_runtime.spaces import ActionKind, ActionSpec, ObservationSchema

_NETWORKS = {
    "gru": "cil_runtime.model.gru:ActorCritic",
    "mlp": "cil_runtime.model.mlp:MLP",
    "act": "cil_runtime.model.lerobot_policies:Act",
    "diffusion": "cil_runtime.model.lerobot_policies:Diffusion",
}
_ENCODERS = {"camera": "cil_runtime.model.senses.encoder:CameraEncoder"}
# A full or failing GPU may be another matter on the next attempt's node.
_FAILURES = Reason.NETWORK_FAILED, (CilError, torch.OutOfMemoryError, torch.AcceleratorError)
NETWORKS = Plugins("network", "spec.model.name", "cil.networks", _NETWORKS, *_FAILURES)
ENCODERS = Plugins("encoder", "spec.model.encoder.name", "cil.encoders", _ENCODERS, *_FAILURES)
blaming_network = NETWORKS.blaming


def build_network(config: ModelConfig) -> NetworkModule:
    """A network with fresh weights, drawn from torch's generator."""
    actor = _build_actor(config)
    return cast(NetworkModule, WithCritic(actor, config)) if config.added_critic else actor


def _build_actor(config: ModelConfig) -> NetworkModule:
    settings, inputs = config.settings, config.inputs
    with blaming_network("while it was being built"):
        if inputs is None or config.base:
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
    asked: dict[str, Any] = (
        {"cameras": sizes} if "cameras" in inspect.signature(factory).parameters else {}
    )
    asked |= {"corrects": True} if config.base else {}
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
    found = _load_module(NETWORKS, name)
    if missing := [each for each in ("initial_state", "losses", "act") if not hasattr(found, each)]:
        raise NETWORKS.refusal(f"{name!r} has no {' or '.join(missing)}")
    return found


def load_encoder(name: str) -> Any:
    return _load_module(ENCODERS, name)


def _load_module(plugins: Plugins, name: str) -> Any:
    """A stored policy names this class, and must not be able to have just anything called."""
    found = plugins.load(name)
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise plugins.refusal(f"{name!r} is not a torch.nn.Module class")
    return found


def check_options(settings: ModelRecipe) -> None:
    """Build the network and the encoder without weights, for made-up spaces.

    Those may not suit them, so only a failure that names the options counts.
    """
    schema = ObservationSchema(features=("x",), body_features=("x",), max_bodies=1)
    actions = ActionSpec(kinds=(ActionKind(name="move", coordinates=("x",)),))
    unit = Moments(mean=(0,), scale=(1,))
    config = ModelConfig(
        settings=settings,
        observation_schema=schema,
        action_spec=actions,
        tasks=("task",),
        normalisation=Normalisation(features=unit, bodies=unit, score=unit),
    )
    if settings.options:
        with _refusing("spec.model.options", settings.options), torch.device("meta"):
            _build_named(config)
    if (encoder := settings.encoder) and encoder.options and encoder.name not in _ENCODERS:
        with _refusing("spec.model.encoder.options", encoder.options), torch.device("meta"):
            build_encoder(encoder, schema)


@contextmanager
def _refusing(field: str, options: Mapping[str, Any]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, CilError) and ".options." in error.message:
            raise
        unknown = re.search("unknown|unexpected|unrecogni|extra_forbidden", str(error), re.I)
        if unknown and any(re.search(rf"\b{re.escape(name)}\b", str(error)) for name in options):
            raise CilError(Reason.INVALID_SETTINGS, f"{field}: {error}") from error
