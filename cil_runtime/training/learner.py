"""One rank's network and optimiser, and the step that all ranks take together."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.feed.collation import Batch
from cil_runtime.formats.recipes import TrainingRecipe
from cil_runtime.ranks import Ranks
from cil_runtime.runs.checkpoint import Checkpoint, Header
from cil_runtime.runs.curves import Point
from cil_runtime.training.loss import TERMS, compute_loss, total_loss


class Update(NamedTuple):
    """One step. `totals` are summed over ranks: the caller's own, and `loss_terms`."""

    totals: dict[str, float]
    gradient_norm: float
    learning_rate: float


def loss_terms(sums: Tensor, counts: Tensor) -> dict[str, float]:
    """Each term's sum and valid count, in a form that adds up over ranks and steps."""
    return {
        f"{part}.{term}": value
        for part, values in (("sum", sums), ("count", counts))
        for term, value in zip(TERMS, values.tolist(), strict=True)
    }


def mean_loss(totals: Mapping[str, float]) -> float:
    """The loss that added-up `loss_terms` amount to."""
    return float(total_loss(_by_term(totals, "sum"), _by_term(totals, "count")))


def _by_term(totals: Mapping[str, float], part: str) -> Tensor:
    return torch.tensor([totals[f"{part}.{term}"] for term in TERMS])


class Learner:
    """Carries on from a checkpoint, with the recurrent state of this rank's lanes."""

    def __init__(
        self, checkpoint: Checkpoint, recipe: TrainingRecipe, total_steps: int, ranks: Ranks
    ) -> None:
        self._recipe = recipe
        self._total_steps = total_steps
        self._ranks = ranks
        self._lanes = list(ranks.share_of(recipe.sampler.lanes))
        self.step = checkpoint.header.step
        self.model = checkpoint.build_model().to(ranks.device)
        self._parameters = dict(self.model.named_parameters())
        self._optimiser = torch.optim.AdamW(
            self._parameters.values(), weight_decay=recipe.weight_decay, fused=True
        )
        self._load_optimiser(checkpoint.optimiser)
        self._state = self.initial_state()
        self._state[:, : len(self._lanes)] = checkpoint.recurrent_state[:, self._lanes]
        self._module: nn.Module = self.model
        torch.set_rng_state(checkpoint.random_state)

    def initial_state(self) -> Tensor:
        return self.model.initial_state(max(len(self._lanes), 1))

    def distribute(self, empty: Batch) -> None:
        """Wrap the network for DDP, and run it once on a batch of padding.

        DDP lays its buckets out anew after the first pass, which changes the order of additions.
        If that pass were a real step, a resumed run would round differently from an unbroken one.
        """
        if self._ranks.size > 1:
            self._module = DistributedDataParallel(self.model, forward_sync_buffers=False)
            loss = compute_loss(self._module, empty.to(self._ranks.device), self._state)
            torch.autograd.backward(loss.sums.sum())

    def update(self, batch: Batch, tallies: Mapping[str, float]) -> Update:
        """Take one step. `tallies` ride along with the one reduction that the loss needs."""
        ranks = self._ranks
        loss = compute_loss(self._module, batch.to(ranks.device), self._state)
        totals = ranks.total({**tallies, **loss_terms(loss.sums, batch.counts)})
        # DDP averages over ranks, where the counts have already divided by them.
        objective = total_loss(loss.sums, _by_term(totals, "count").to(ranks.device)) * ranks.size
        self._optimiser.zero_grad()
        torch.autograd.backward(objective)
        limit = self._recipe.max_gradient_norm
        norm = float(nn.utils.clip_grad_norm_(self._parameters.values(), limit, foreach=True))
        losses = {f"the {term} loss": totals[f"sum.{term}"] for term in TERMS}
        self.require_finite(losses | {"the gradient's norm": norm})

        decay = (1 + math.cos(math.pi * self.step / self._total_steps)) / 2
        rate = self._recipe.learning_rate * decay
        self._optimiser.param_groups[0]["lr"] = rate
        self._optimiser.step()
        self._state = loss.state
        self.step += 1
        return Update(totals, norm, rate)

    def checkpoint(self, points: tuple[Point, ...]) -> Checkpoint:
        """Gather every rank's lanes. The tensors are live, so it must be encoded at once."""
        state = self.model.initial_state(self._recipe.sampler.lanes).cpu()
        state[:, self._lanes] = self._state[:, : len(self._lanes)].cpu()
        moments = {
            f"{name}/{moment}": value
            for name, parameter in self._parameters.items()
            for moment, value in self._optimiser.state[parameter].items()
        }
        return Checkpoint(
            Header(config=self.model.config, step=self.step, points=points),
            self.model.state_dict(),
            moments,
            self._ranks.sum(state),
            torch.get_rng_state(),
        )

    def require_finite(self, values: Mapping[str, float]) -> None:
        """Every rank gives the same numbers, so all stop here together."""
        for name, value in values.items():
            if not math.isfinite(value):
                raise CilError(
                    Reason.NON_FINITE_LOSS,
                    f"{name} is {value} after step {self.step}. The last good checkpoint is kept; "
                    "try a lower spec.learningRate or spec.weightDecay, in a new run",
                )

    def _load_optimiser(self, moments: Mapping[str, Tensor]) -> None:
        numbers = {name: number for number, name in enumerate(self._parameters)}
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in moments.items():
            name, _, moment = key.rpartition("/")
            state[numbers[name]][moment] = value.clone()
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})
