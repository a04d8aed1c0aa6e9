"""A LeRobot checkpoint, between the processors that were saved with it.

A checkpoint gives only the names and the sizes of its inputs. It may have learned from the
environment's own observations, or from a dataset that `cil export` wrote, which has cil's features
and a frame for each decision. Where both have those sizes, its statistics tell them apart.
"""

import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cil_runtime.formats.recipes import CameraRecipe
from cil_runtime.outside.actors import Actor
from cil_runtime.outside.environment import Environment
from cil_runtime.simulators.cameras import camera_names, unknown_camera
from cil_runtime.spaces import Observations
from cil_runtime.spaces.flat import flatten_observations, observation_names
from cil_runtime.storage import Store

_STATE, _REST = "observation.state", "observation.environment_state"
# LeRobot's own Meta-World takes its only picture from where corner4 is, and turns it upright.
_TURNED = dict.fromkeys(("observation.image", "observation.images.top"), "corner4")

Reader = Callable[[Environment], Mapping[str, Any]]


class LeRobot(Actor):
    def __init__(self, checkpoint: Store, environment: Environment) -> None:
        self._policy, self._before, self._after = _load(checkpoint)
        features = self._policy.config.input_features
        shapes = {key: tuple(each.shape) for key, each in features.items()}
        given = _as_observed(environment)
        self._cameras = {
            key: _camera(key, shape, environment)
            for key, shape in shapes.items()
            if len(shape) == 3 and key not in given
        }
        self._shapes = {key: shape for key, shape in shapes.items() if key not in self._cameras}
        self._read = self._likeliest_reader(environment)

    def reset(self) -> None:
        for part in (self._policy, self._before, self._after):
            part.reset()

    def act(self, environment: Environment) -> Any:
        values, simulator = self._read(environment), environment.simulator
        inputs: dict[str, Any] = {key: _tensor(values[key]) for key in self._shapes}
        for key, camera in self._cameras.items():
            picture = environment.picture(camera)
            inputs[key] = _tensor(
                picture[::-1, ::-1] if _TURNED.get(key) == camera.name else picture
            )
        wordings = getattr(simulator, "instructions", lambda task: ())(environment.task)
        usual = wordings[environment.seed % len(wordings)] if wordings else environment.task
        inputs["task"] = [environment.instruction or usual]
        with torch.no_grad():
            action = self._after(self._policy.select_action(self._before(inputs)))[0].numpy()
        decision = environment.from_native(action)
        if self._read is _as_exported:
            self.hold = environment.steps_of(decision)
        return action if environment.layout else decision

    def _likeliest_reader(self, environment: Environment) -> Reader:
        normalisers = [step for step in self._before.steps if getattr(step, "stats", None)]
        statistics = normalisers[0].stats if normalisers else {}
        distances, offers = {}, []
        for reader in (_as_observed, _as_split, _as_exported):
            values = reader(environment)
            offers.append({key: np.size(value) for key, value in values.items()})
            if all(offers[-1].get(key) == np.prod(shape) for key, shape in self._shapes.items()):
                known = [key for key in self._shapes if "mean" in statistics.get(key, {})]
                distances[reader] = sum(_distance(values[key], statistics[key]) for key in known)
        if not distances:
            due = {key: int(np.prod(shape)) for key, shape in self._shapes.items()}
            raise ValueError(f"it reads {due}, and the environment gives {offers[0]}")
        return min(distances, key=distances.__getitem__)


def _load(checkpoint: Store) -> tuple[Any, Any, Any]:
    from lerobot.configs.policies import PreTrainedConfig
    from lerobot.policies.factory import get_policy_class, make_pre_post_processors

    with tempfile.TemporaryDirectory(prefix="cil-") as scratch:
        folder = checkpoint.uri
        if folder.startswith("s3://"):
            for entry in checkpoint.list():
                with checkpoint.local_copy(entry.key) as path:
                    (copy := Path(scratch, entry.key)).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(str(path), copy)
            folder = scratch
        config = PreTrainedConfig.from_pretrained(folder)
        config.device = "cpu"
        if hasattr(config, "pretrained_backbone_weights"):
            # They would be downloaded, only for the checkpoint's to replace them.
            config.pretrained_backbone_weights = None
        policy = get_policy_class(config.type).from_pretrained(folder, config=config, strict=True)
        on_cpu = {"device_processor": {"device": "cpu"}}
        return policy, *make_pre_post_processors(config, folder, preprocessor_overrides=on_cpu)


def _as_observed(environment: Environment) -> Mapping[str, Any]:
    """Under the names that LeRobot gives a Gymnasium environment's observation."""
    native, whole = environment.native, dict.fromkeys((_STATE, _REST), environment.flat())
    if not isinstance(native, dict):
        return whole
    names = {"agent_pos": _STATE, "pixels": "observation.image"}
    return whole | {names.get(key, f"observation.{key}"): part for key, part in native.items()}


def _as_split(environment: Environment) -> Mapping[str, Any]:
    """The robot's own part of the environment's observation, and the whole."""
    flat = environment.flat()
    own = [column for column in _own_columns(environment) if column < len(flat)]
    return {_STATE: flat[own], _REST: flat}


def _as_exported(environment: Environment) -> Mapping[str, Any]:
    schema = environment.simulator.schema
    [flat] = flatten_observations(Observations.of([environment.observation], schema))
    own = _own_columns(environment) or list(range(len(flat)))
    rest = np.delete(flat, own)
    return {_STATE: flat[own], _REST: rest if rest.size else flat}


def _own_columns(environment: Environment) -> list[int]:
    schema = environment.simulator.schema
    own = schema.features_in(getattr(environment.simulator, "proprioception", ()))
    return [column for column, name in enumerate(observation_names(schema)) if name in own]


def _distance(values: Any, statistics: Mapping[str, Any]) -> float:
    """From the data's mean, in its standard deviations."""
    mean, deviation = (np.ravel(statistics[name]) for name in ("mean", "std"))
    return float(np.abs((np.ravel(values).astype(np.float32) - mean) / (deviation + 1e-3)).mean())


def _camera(key: str, shape: tuple[int, ...], environment: Environment) -> CameraRecipe:
    names = {name.replace("/", "_"): name for name in camera_names(environment.simulator)}
    wanted = key.rpartition(".")[2]
    name = names.get(wanted) or names.get(_TURNED.get(key, ""))
    if name is None:
        raise unknown_camera(key, wanted, names)
    if shape[1] != shape[2]:
        raise ValueError(f"{key} is {shape[2]} by {shape[1]}, and cil draws only square pictures")
    return CameraRecipe(name=name, size=shape[1])


def _tensor(value: Any) -> torch.Tensor:
    """A batch of one. A picture has its channels first, and values up to 1."""
    tensor = torch.tensor(np.ascontiguousarray(value))
    return (tensor.permute(2, 0, 1) / 255 if tensor.dim() == 3 else tensor.float().ravel())[None]
