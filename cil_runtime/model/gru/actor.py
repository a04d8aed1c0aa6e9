"""The actor's distribution over actions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from cil_runtime.formats.recipes import ModelRecipe
from cil_runtime.model.batch import ActionBatch
from cil_runtime.model.encoders import linear
from cil_runtime.spaces import ActionSpec
from cil_runtime.spaces.arrays import used_coordinates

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


class ActionDistribution(NamedTuple):
    """Logits `[R, kinds]` and `[R, durations]`, and for each kind Betas `[R, kinds, C]`."""

    kind_logits: Tensor
    duration_logits: Tensor
    alpha: Tensor
    beta: Tensor

    def mode(self) -> ActionBatch:
        kind = self.kind_logits.argmax(-1)
        own = torch.arange(kind.shape[0]), kind
        alpha, beta = self.alpha[own], self.beta[own]
        unit = (alpha - 1) / (alpha + beta - 2)
        return ActionBatch(kind, self.duration_logits.argmax(-1), (unit - 0.5) / HALF_RANGE)

    def sample(self, rngs: Sequence[np.random.Generator]) -> ActionBatch:
        drawn = []
        for rng, *row in zip(rngs, *(part.numpy() for part in self), strict=True):
            # With Gumbel noise added, the largest logit is a draw from their softmax.
            kind, duration = ((each + rng.gumbel(size=len(each))).argmax() for each in row[:2])
            unit = rng.beta(row[2][kind], row[3][kind])
            drawn.append((kind, duration, (unit - 0.5) / HALF_RANGE))
        return ActionBatch(*(torch.from_numpy(np.array(part)) for part in zip(*drawn, strict=True)))


class Actor(nn.Module):
    """A categorical kind and duration, and Beta coordinates conditional on the kind."""

    used: Tensor
    """`[kinds, C]`: the coordinates that each kind has."""

    def __init__(self, settings: ModelRecipe, spec: ActionSpec) -> None:
        super().__init__()
        used = torch.from_numpy(used_coordinates(spec))
        self.register_buffer("used", used.float(), persistent=False)
        self.independent = settings.beta == "alphaBeta"
        self.sizes = [len(spec.kinds), len(spec.durations), used.numel(), used.numel()]
        self.hidden = linear(2 * settings.hidden, settings.hidden)
        self.output = linear(settings.hidden, sum(self.sizes), _ACTOR_GAIN)

    def forward(self, summary_RH: Tensor) -> ActionDistribution:
        # A Beta's density needs more precision than bfloat16 has.
        output = self.output(silu(self.hidden(summary_RH))).float()
        kind, duration, first, second = output.split_with_sizes(self.sizes, -1)
        if self.independent:
            alpha, beta = _capped_exp(first) / 2, _capped_exp(second) / 2
        else:
            concentration = MIN_CONCENTRATION + _capped_exp(second) * _SPAN
            alpha = torch.sigmoid(first) * concentration
            beta = concentration - alpha
        shape = (output.shape[0], *self.used.shape)
        return ActionDistribution(
            kind, duration, (alpha + FLOOR).view(shape), (beta + FLOOR).view(shape)
        )

    def surprise(self, summary_RH: Tensor, row_M: Tensor, action: ActionBatch) -> Tensor:
        """The negative log density of each action, under the distribution of its row."""
        actions: ActionDistribution = self(summary_RH)
        chosen = row_M * len(self.used) + action.kind
        shapes = torch.stack([actions.alpha, actions.beta]).flatten(1, 2).index_select(1, chosen)
        offset = HALF_RANGE * action.coordinates
        log_sides = torch.stack([offset, -offset]).add_(0.5).log_()
        each = (shapes.lgamma() - (shapes - 1) * log_sides).sum(0) - shapes.sum(0).lgamma()
        kind = actions.kind_logits.log_softmax(-1)[row_M, action.kind]
        duration = actions.duration_logits.log_softmax(-1)[row_M, action.duration]
        return (each * self.used[action.kind]).sum(-1) - kind - duration


def _capped_exp(logarithm: Tensor) -> Tensor:
    """Exponential while small, and level at the cap, where a clamp would stop the gradient."""
    offset = math.log(_INITIAL_CONCENTRATION / MAX_CONCENTRATION)
    return MAX_CONCENTRATION * torch.sigmoid(logarithm + offset)
