"""Carries an earlier policy's weights into a network for other tasks and data."""

import torch
from torch import Tensor

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.formats.fingerprints import differences
from cil_runtime.model.config import BLIND, ModelConfig, Moments, Normalisation
from cil_runtime.model.plugins import NetworkModule, build_network
from cil_runtime.model.policy import Policy
from cil_runtime.spaces.flat import MAX_DEVIATIONS


def warm_start(config: ModelConfig, earlier: Policy) -> tuple[ModelConfig, NetworkModule]:
    """A network for `config` with `earlier`'s weights, and the normalisation that they assume.

    Tasks are matched by name, and new ones start afresh.
    """
    if (before := earlier.config).base:
        message = "spec.initFrom: a run can't go on from a residual; give it to an online loop"
        raise CilError(Reason.INVALID_SETTINGS, message)
    before.require_spaces(config.observation_schema, config.action_spec)
    if differences(before.settings, config.settings):
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"spec.model must match the policy that the run starts from, which has "
            f"{before.settings.to_json()}; leave spec.model out to use that",
        )
    if _given(before) != _given(config):
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"spec.inputs must match the policy that the run starts from, which has "
            f"{_given(before)}",
        )
    weights, normalisation = _renormalised(earlier, config.normalisation)
    config = config.model_copy(update={"normalisation": normalisation})
    network = build_network(config)
    if config.added_critic and not before.added_critic:
        weights = network.state_dict() | {f"actor.{name}": each for name, each in weights.items()}
    if before.tasks != config.tasks and not hasattr(network, "task_weights"):
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"spec.initFrom: that policy has the tasks {', '.join(before.tasks)}. To be given "
            "others, its network must name in `task_weights` the weights with a row for each task",
        )
    for name in getattr(network, "task_weights", ()):
        rows = network.state_dict()[name].clone()
        for index, task in enumerate(config.tasks):
            if task in before.tasks:
                rows[index] = weights[name][before.task_index(task)]
        weights[name] = rows
    network.load_state_dict(weights)
    return config, network


def _given(config: ModelConfig) -> dict[str, object] | None:
    if (inputs := config.inputs) is None:
        return None
    return {
        "cameras": {camera.name: camera.size for camera in inputs.cameras},
        "features": "all" if inputs.features is None else list(inputs.features),
        "instruction": inputs.wordings is not None,
    }


def _renormalised(earlier: Policy, new: Normalisation) -> tuple[dict[str, Tensor], Normalisation]:
    """A normalisation that suits the new data, and the weights that act as before under it."""
    old, weights, moments = earlier.config.normalisation, earlier.network.state_dict(), {}
    declared = getattr(earlier.network, "outer_layers", {})

    def layers(part: str) -> list[tuple[str, str]]:
        names = [(f"{layer}.weight", f"{layer}.bias") for layer in declared.get(part, ())]
        return [(weight, bias) for weight, bias in names if bias in weights]

    for part in ("features", "bodies"):
        moments[part], shift = _widen(getattr(old, part), getattr(new, part))
        for weight, bias in layers(part):
            weights[bias] = weights[bias] - weights[weight] @ shift
    # Returns grow from round to round, often by orders of magnitude.
    ratio = old.score.scale[0] / new.score.scale[0]
    offset = (old.score.mean[0] - new.score.mean[0]) / new.score.scale[0]
    # No such change turns scores into logarithms, so there the standardised outputs stay.
    for weight, bias in layers("score") if old.log_score == new.log_score else ():
        weights[weight], weights[bias] = weights[weight] * ratio, weights[bias] * ratio + offset
    return weights, new.model_copy(update=moments)


def _widen(old: Moments, new: Moments) -> tuple[Moments, Tensor]:
    """The old moments, but the new ones for columns that the old would clamp or hide.

    Such a column hardly varied before: the position of an object that no earlier task had, say.
    Also returned is where each old mean now falls, for the next layer's bias to make up for.
    """
    old_mean, old_scale, new_mean, new_scale = torch.tensor(
        [old.mean, old.scale, new.mean, new.scale], dtype=torch.float64
    )
    clamped = (new_mean - old_mean).abs() + 2 * new_scale > MAX_DEVIATIONS * old_scale
    changed = (clamped | (old_scale == BLIND)) & (new_scale != BLIND)
    mean, scale = new_mean.where(changed, old_mean), new_scale.where(changed, old_scale)
    return Moments(mean=mean.tolist(), scale=scale.tolist()), ((old_mean - mean) / scale).float()
