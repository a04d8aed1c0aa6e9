"""The actor's distribution over actions, and the critic's view of a group's scores."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from cil_runtime.model.config import ModelConfig
from cil_runtime.model.encoder import linear

# Coordinates map to 0.5 +- 0.4. Experts saturate often, and a Beta has no density at its edges.
HALF_RANGE = 0.4
# Just above 1, so that every Beta has one mode, inside its range.
FLOOR = 1.001
# Without a cap, the frames that are easiest to fit would take over the gradient.
MAX_CONCENTRATION = 150.0
# The mean's gradient is proportional to the concentration. If that could vanish, a state whose
# mean starts out wrong would settle for a flat distribution and never be learned.
MIN_CONCENTRATION = 4.0
_INITIAL_CONCENTRATION = 8.0
_SPAN = 1 - MIN_CONCENTRATION / MAX_CONCENTRATION
_ACTOR_GAIN = 0.01


class ActionTensors(NamedTuple):
    """`kind [R]`, `duration [R]` and `coordinates [R, C]` in [-1, 1]."""

    kind: Tensor
    duration: Tensor
    coordinates: Tensor


class ActionDistribution(NamedTuple):
    """Logits `[R, kinds]` and `[R, durations]`, and for each kind Betas `[R, kinds, C]`.

    `used [kinds, C]` marks the coordinates that each kind has.
    """

    kind_logits: Tensor
    duration_logits: Tensor
    alpha: Tensor
    beta: Tensor
    used: Tensor

    def log_prob(self, rows: Tensor, action: ActionTensors) -> Tensor:
        """The log density of each action, under the distribution that `rows` names for it."""
        chosen = rows * len(self.used) + action.kind
        alpha, beta = (p.flatten(0, 1).index_select(0, chosen) for p in (self.alpha, self.beta))
        unit = 0.5 + HALF_RANGE * action.coordinates
        density = (
            (alpha - 1) * unit.log()
            + (beta - 1) * (-unit).log1p()
            + (alpha + beta).lgamma()
            - alpha.lgamma()
            - beta.lgamma()
        )
        return (
            self.kind_logits.log_softmax(-1)[rows, action.kind]
            + self.duration_logits.log_softmax(-1)[rows, action.duration]
            + (density * self.used[action.kind]).sum(-1)
        )


class Actor(nn.Module):
    """A categorical kind and duration, and Beta coordinates conditional on the kind."""

    used: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        spec, hidden = config.action_spec, config.settings.hidden
        counts = torch.tensor([len(kind.coordinates) for kind in spec.kinds])
        used = torch.arange(spec.max_coordinates) < counts.unsqueeze(-1)
        self.register_buffer("used", used.float(), persistent=False)
        self.independent = config.settings.beta == "alphaBeta"
        self.sizes = [len(spec.kinds), len(spec.durations), used.numel(), used.numel()]
        self.hidden = linear(2 * hidden, hidden)
        self.output = linear(hidden, sum(self.sizes), _ACTOR_GAIN)

    def forward(self, summary_RH: Tensor) -> ActionDistribution:
        output = self.output(silu(self.hidden(summary_RH)))
        kind, duration, first, second = output.split_with_sizes(self.sizes, -1)
        if self.independent:
            alpha, beta = _capped_exp(first) / 2, _capped_exp(second) / 2
        else:
            concentration = MIN_CONCENTRATION + _capped_exp(second) * _SPAN
            alpha = torch.sigmoid(first) * concentration
            beta = concentration - alpha
        shape = (len(output), *self.used.shape)
        return ActionDistribution(
            kind, duration, (alpha + FLOOR).view(shape), (beta + FLOOR).view(shape), self.used
        )


def _capped_exp(logarithm: Tensor) -> Tensor:
    """Exponential while small, and level at the cap, where a clamp would stop the gradient."""
    offset = math.log(_INITIAL_CONCENTRATION / MAX_CONCENTRATION)
    return MAX_CONCENTRATION * torch.sigmoid(logarithm + offset)


class Critic(nn.Module):
    """The mean of a group's normalised scores, followed by their quantiles, if any."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        settings = config.settings
        outputs = 1 + settings.quantiles
        self.hidden = linear(2 * settings.hidden, settings.hidden)
        self.output = linear(settings.hidden, outputs)
        self.slope = linear(settings.hidden, 1) if settings.conditioned_critic else None

    def forward(self, summary_FH: Tensor, condition_F: Tensor) -> Tensor:
        hidden = silu(self.hidden(summary_FH))
        values: Tensor = self.output(hidden)
        if self.slope is not None:
            values = values + self.slope(hidden) * condition_F.unsqueeze(-1)
        return values
