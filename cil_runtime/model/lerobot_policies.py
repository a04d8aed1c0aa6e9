"""LeRobot's ACT and Diffusion policies as networks: the plug-ins `act` and `diffusion`.

LeRobot keeps the rest of a chunk inside the module, where a branch couldn't copy it. Here the queue
is the network's state, and the policy is asked only for whole chunks.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from cil_runtime.api.errors import CilError, Reason, suggestion
from cil_runtime.model.batch import ActionBatch, Batch, ObservationBatch, SumAndCount
from cil_runtime.model.protocol import State
from cil_runtime.spaces import ActionSpec, ObservationSchema

try:
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies.act.modeling_act import ACTPolicy
    from lerobot.policies.diffusion.modeling_diffusion import DiffusionPolicy
    from torchvision.ops import FrozenBatchNorm2d
except ModuleNotFoundError as error:
    raise CilError(
        Reason.INVALID_SETTINGS,
        f"spec.model.name: {error}. On Python 3.12 or newer, run pip install 'cil[lerobot]'",
    ) from error

# Loading a policy must download nothing, and a target comes with one observation.
_FIXED = {"device": "cpu", "pretrained_backbone_weights": None, "n_obs_steps": 1}


class _Chunking(nn.Module):
    policy_class: Any
    length_field: str
    defaults: Mapping[str, Any]
    fixed: Mapping[str, Any] = _FIXED
    shuffled = True

    def __init__(
        self,
        schema: ObservationSchema,
        action_spec: ActionSpec,
        tasks: Sequence[str],
        options: Mapping[str, Any],
        cameras: Mapping[str, int],
    ) -> None:
        super().__init__()
        if len(action_spec.kinds) > 1 or len(action_spec.durations) > 1:
            raise CilError(
                Reason.INVALID_SETTINGS,
                "spec.model.name: LeRobot's policies need one kind of action, and one duration",
            )
        self._tasks, self._width = len(tasks), action_spec.max_coordinates
        slots = schema.max_bodies * (len(schema.body_features) + 1)
        state = (len(schema.features) + slots + len(tasks),)
        inputs = {"observation.state": PolicyFeature(FeatureType.STATE, state)}
        for name, size in cameras.items():
            inputs[_image_key(name)] = PolicyFeature(FeatureType.VISUAL, (3, size, size))
        if not cameras:
            inputs["observation.environment_state"] = PolicyFeature(FeatureType.ENV, state)
        outputs = {"action": PolicyFeature(FeatureType.ACTION, (self._width,))}
        config = self._config(options, {"input_features": inputs, "output_features": outputs})
        self.policy = self.policy_class(config)
        _thaw_batch_norms(self.policy)
        self.lookahead = getattr(config, self.length_field) - 1
        self._played: int = config.n_action_steps

    def _config(self, options: Mapping[str, Any], features: Mapping[str, Any]) -> Any:
        config_class, fixed = self.policy_class.config_class, {**self.fixed, **features}
        settable = [name for name in config_class.__dataclass_fields__ if name not in fixed]
        for name in options:
            if name not in settable:
                problem = "is set by cil" if name in fixed else "is unknown"
                hint = "" if name in fixed else suggestion(name, settable)
                raise CilError(Reason.INVALID_SETTINGS, f"model.options.{name} {problem}{hint}")
        return config_class(**{**self.defaults, **options, **fixed})

    def initial_state(self, n: int) -> State:
        queue = torch.zeros(n, self._played, self._width)
        return {"queue": queue, "left": torch.zeros(n, dtype=torch.int64)}

    def losses(self, batch: Batch, state: State) -> tuple[Mapping[str, SumAndCount], State]:
        """LeRobot gives only a batch's mean loss, so targets are drawn by their weights."""
        targets = batch.targets
        if not targets.weight.sum():
            return {"actor": SumAndCount(0 * next(self.parameters()).sum(), 0)}, state
        drawn = _draw(targets.weight, batch.frames)
        first, later = targets.action.coordinates[drawn], targets.following.coordinates[drawn]
        known = nn.functional.pad(targets.following_known[drawn], (1, 0), value=True)
        # As in LeRobot's own datasets, padding repeats the last action.
        last_known = (known.cumsum(1) - 1)[..., None].expand(-1, -1, self._width)
        chunks = torch.cat([first[:, None], later], 1).gather(1, last_known)
        inputs = self._inputs(batch.observations[targets.row[drawn]])
        loss, _ = self.policy(inputs | {"action": chunks, "action_is_pad": ~known})
        return {"actor": SumAndCount(loss * len(drawn), len(drawn))}, state

    def act(
        self, observations: ObservationBatch, state: State, rngs: Sequence[Generator] | None
    ) -> tuple[ActionBatch, State]:
        queue, empty = state["queue"], state["left"] == 0
        if torch.compiler.is_exporting() or empty.any():
            chunks = self._predict(self._inputs(observations), rngs)[:, : self._played]
            queue = torch.where(empty[:, None, None], chunks, queue)
        left = torch.where(empty, self._played, state["left"])
        only = torch.zeros_like(left)
        return ActionBatch(only, only, queue[:, 0]), {"queue": queue.roll(-1, 1), "left": left - 1}

    def _inputs(self, seen: ObservationBatch) -> dict[str, Tensor]:
        if seen.sentences:
            raise CilError(
                Reason.INVALID_SETTINGS, "spec.inputs.instruction: this network reads no sentences"
            )
        task = nn.functional.one_hot(seen.task, self._tasks)
        state = torch.cat([seen.features, seen.bodies.flatten(1), seen.mask, task], 1)
        pictures = {
            _image_key(name): pixels.permute(0, 3, 1, 2) / 64 - 2
            for name, pixels in seen.images.items()
        }
        return {"observation.state": state} | (pictures or {"observation.environment_state": state})

    def _predict(self, inputs: dict[str, Tensor], rngs: Sequence[Generator] | None) -> Any:
        return self.policy.predict_action_chunk(inputs)


class Act(_Chunking):
    policy_class, length_field = ACTPolicy, "chunk_size"
    defaults = {"chunk_size": 8, "n_action_steps": 2}
    fixed = _FIXED | {"temporal_ensemble_coeff": None}


class Diffusion(_Chunking):
    policy_class, length_field = DiffusionPolicy, "horizon"
    defaults = {
        "horizon": 8,
        "n_action_steps": 2,
        "num_inference_steps": 10,
        "do_mask_loss_for_padding": True,
    }
    # DDPM draws from torch's own generator at every step, so a branch wouldn't replay.
    fixed = _FIXED | {"noise_scheduler_type": "DDIM"}

    def _inputs(self, seen: ObservationBatch) -> dict[str, Tensor]:
        return {name: values[:, None] for name, values in super()._inputs(seen).items()}

    def _predict(self, inputs: dict[str, Tensor], rngs: Sequence[Generator] | None) -> Any:
        shape = (self.lookahead + 1, self._width)
        if rngs is None:
            noise = torch.zeros(inputs["observation.state"].shape[0], *shape)
        else:
            noise = torch.tensor(np.array([rng.normal(size=shape) for rng in rngs], np.float32))
        return self.policy.predict_action_chunk(inputs, noise=noise)


def _thaw_batch_norms(policy: nn.Module) -> None:
    """ACT freezes them for a pretrained backbone. A random one then learns nothing of pictures."""
    for name, layer in list(policy.named_modules()):
        if isinstance(layer, FrozenBatchNorm2d):
            policy.set_submodule(name, nn.BatchNorm2d(len(layer.weight)))


def _image_key(camera: str) -> str:
    return f"observation.images.{camera}"


def _draw(weight: Tensor, count: int) -> Tensor:
    """Systematic sampling: `count` equal weights are each drawn once."""
    edges = weight.cumsum(0)
    places = torch.arange(count, device=weight.device) + torch.rand((), device=weight.device)
    return torch.searchsorted(edges, places * edges[-1] / count, right=True).clamp_max(
        len(edges) - 1
    )
