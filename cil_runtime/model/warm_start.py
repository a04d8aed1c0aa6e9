"""Carries an earlier policy's weights into a network for other tasks and data."""

import torch
from torch import Tensor

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.model.config import ModelConfig, Moments
from cil_runtime.model.encoder import MAX_DEVIATIONS
from cil_runtime.model.network import ActorCritic

# Each input, and the layer that reads it.
_READERS = {"features": "encoder.features", "bodies": "encoder.bodies.body"}


def warm_start(config: ModelConfig, earlier: ActorCritic) -> ActorCritic:
    """A network for `config` with `earlier`'s weights and the normalisation that they assume.

    Tasks are matched by name, and new ones start afresh.
    """
    before = earlier.config
    before.require_spaces(config.observation_schema, config.action_spec)
    if before.settings != config.settings:
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"spec.model must match the policy that the run starts from, which has "
            f"{before.settings.to_json()}",
        )
    weights, widened = earlier.state_dict(), {}
    for part, layer in _READERS.items():
        if f"{layer}.weight" in weights:
            old, new = (getattr(each.normalisation, part) for each in (before, config))
            widened[part], shift = _widen(old, new)
            weights[f"{layer}.bias"] = weights[f"{layer}.bias"] - weights[f"{layer}.weight"] @ shift
    normalisation = before.normalisation.model_copy(update=widened)
    model = ActorCritic(config.model_copy(update={"normalisation": normalisation}))
    embeddings = model.encoder.task.weight.detach().clone()
    for index, task in enumerate(config.tasks):
        if task in before.tasks:
            embeddings[index] = weights["encoder.task.weight"][before.task_index(task)]
    model.load_state_dict(weights | {"encoder.task.weight": embeddings})
    return model


def _widen(old: Moments, new: Moments) -> tuple[Moments, Tensor]:
    """The old moments, but the new ones for columns that the old would clamp, and so blind.

    Such a column hardly varied before: the position of an object that no earlier task had, say.
    Also returned is where each old mean now falls, for the next layer's bias to make up for.
    """
    old_mean, old_scale, new_mean, new_scale = torch.tensor(
        [old.mean, old.scale, new.mean, new.scale], dtype=torch.float64
    )
    clamped = (new_mean - old_mean).abs() + 2 * new_scale > MAX_DEVIATIONS * old_scale
    mean, scale = new_mean.where(clamped, old_mean), new_scale.where(clamped, old_scale)
    return Moments(mean=mean.tolist(), scale=scale.tolist()), ((old_mean - mean) / scale).float()
