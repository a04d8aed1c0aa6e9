"""The loss of one step, as sums that the trainer divides by valid counts over all ranks."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from cil_runtime.feed.collation import Batch
from cil_runtime.model.network import Prediction

TERMS = ("actor", "branch", "critic", "quantile")
# The critic shares the actor's encoder, and the policy is what a run is for.
_TERM_WEIGHTS = (1.0, 1.0, 0.5, 0.5)


class Loss(NamedTuple):
    """The sum over frames of each of `TERMS`, and the recurrent state for the next window."""

    sums: Tensor
    state: Tensor


def compute_loss(model: nn.Module, batch: Batch, state: Tensor) -> Loss:
    """One forward pass of an `ActorCritic`, bare or wrapped for DDP.

    The objectives differ only in the batch: `cloning` puts all weight on the oracle and has no
    scores. An empty term is a zero that still reaches its parameters, as DDP requires.
    """
    prediction: Prediction = model(
        batch.trunk, batch.reset_before, state, batch.condition, batch.branches, batch.parent
    )

    # At a frame, imitate its candidates by how well they did; one step later, the expert.
    actor, branch = (
        -(targets.weight * prediction.actions.log_prob(targets.row, targets.action)).sum()
        for targets in (batch.actor, batch.branch)
    )

    # The critic fits all of a group's scores: their mean, and quantiles by the pinball loss.
    slot, score, weight = batch.critic
    critic = (weight * (prediction.value[slot] - score).square()).sum()
    count = max(prediction.quantiles.shape[1], 1)
    levels = (torch.arange(prediction.quantiles.shape[1], device=score.device) + 0.5) / count
    excess = score.unsqueeze(1) - prediction.quantiles[slot]
    pinball = excess * (levels - (excess < 0).float())
    quantile = (weight * pinball.sum(1)).sum() / count

    return Loss(torch.stack([actor, branch, critic, quantile]), prediction.state.detach())


def total_loss(sums: Tensor, counts: Tensor) -> Tensor:
    """The weighted sum of the terms' means."""
    return (sums / counts.clamp(min=1) * sums.new_tensor(_TERM_WEIGHTS)).sum()
