"""A critic's head: what a group's scores will be, given a summary of its state."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from cil_runtime.formats.recipes import ModelRecipe
from cil_runtime.model.batch import Batch, SumAndCount
from cil_runtime.model.encoders import linear

# The critic may share the actor's encoder, and the policy is what a run is for.
_CRITIC_WEIGHT = 0.5


class Critic(nn.Module):
    """The mean of a group's normalised scores, followed by their quantiles, if any."""

    def __init__(self, settings: ModelRecipe) -> None:
        super().__init__()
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

    def losses(self, summary_NH: Tensor, batch: Batch) -> dict[str, SumAndCount]:
        """Fits the scores' mean, and quantiles by the pinball loss, given `batch.critic_rows`."""
        row, score, weight = batch.scores
        noise = batch.trunk_noise
        if batch.scores_outcomes:
            noise = torch.cat([noise, noise[batch.parent]])
        values = self(summary_NH, noise).float()
        excess, terms = score.unsqueeze(1) - values.index_select(0, row), {}
        if count := values.shape[1] - 1:
            excess, beyond = excess.split_with_sizes([1, count], 1)
            levels = (torch.arange(count, device=score.device) + 0.5) / count
            pinball = (beyond * (levels - (beyond < 0).float())).mean(1)
            terms["quantile"] = SumAndCount(
                (weight * pinball).sum(), batch.counts.critic, _CRITIC_WEIGHT
            )
        squared = (weight * excess.squeeze(1).square()).sum()
        return terms | {"critic": SumAndCount(squared, batch.counts.critic, _CRITIC_WEIGHT)}
