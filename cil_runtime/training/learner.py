"""One rank's network and optimiser, and the step that all ranks take together."""

import hashlib
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.feed.collation import Window
from cil_runtime.formats.recipes import TrainingRecipe
from cil_runtime.model import Batch, State, SumAndCount, build_network
from cil_runtime.model.plugins import NetworkModule, blaming_network, load_weights
from cil_runtime.ranks import Ranks
from cil_runtime.runs.checkpoint import Checkpoint, Header
from cil_runtime.runs.curves import Point
from cil_runtime.runs.record import Validation
from cil_runtime.training.optimiser import AdamW
from cil_runtime.training.totals import Totals, term_totals

Terms = Mapping[str, SumAndCount]


def seed_generators(*parts: object) -> None:
    """Seed every global generator that a network might draw from."""
    seed = int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4])
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


@contextmanager
def _evaluating(modules: Sequence[nn.Module]) -> Iterator[None]:
    """Afterwards each layer has its own mode again, since a frozen one may never have trained."""
    modes = {layer: layer.training for module in modules for layer in module.modules()}
    for module in modules:
        module.eval()
    try:
        yield
    finally:
        for layer, training in modes.items():
            layer.training = training


class _Losses(nn.Module):
    """DDP and torch.compile wrap only `forward`, which a network needn't have."""

    def __init__(self, network: NetworkModule) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch, state: State) -> tuple[Terms, State]:
        with blaming_network("in losses"):
            terms, state = self.network.losses(batch, state)
        # A network may find nothing to learn in a batch, yet its rank must join the reduction.
        if torch.is_grad_enabled() and not any(term.sum.requires_grad for term in terms.values()):
            zero = 0 * next(each for each in self.parameters() if each.requires_grad).sum()
            terms = {name: term._replace(sum=term.sum + zero) for name, term in terms.items()}
        return terms, {name: tensor.detach() for name, tensor in state.items()}


class Learner:
    """Carries on from a checkpoint, with the network's state in this rank's lanes."""

    def __init__(
        self, checkpoint: Checkpoint, recipe: TrainingRecipe, total_steps: int, ranks: Ranks
    ) -> None:
        self._recipe, self._total_steps, self._ranks = recipe, total_steps, ranks
        self._lanes = list(ranks.share_of(recipe.sampler.lanes))
        self.step, self.config = checkpoint.header.step, checkpoint.header.config
        self.network = build_network(self.config)
        load_weights(self.network, checkpoint.weights)
        self.network.to(ranks.device)
        self._optimiser = AdamW(self.network, checkpoint.optimiser, recipe.weight_decay)
        self._state = self._initial_state()
        if self._lanes:
            self._state = {k: v[self._lanes].to(ranks.device) for k, v in checkpoint.state.items()}
        self._batch_norms = [m for m in self.network.modules() if isinstance(m, _BatchNorm)]
        self._bare = _Losses(self.network)
        self._wrapped: Any = self._bare
        self._ddp: DistributedDataParallel | None = None

    def _initial_state(self) -> State:
        state = self.network.initial_state(max(len(self._lanes), 1))
        return {name: tensor.to(self._ranks.device) for name, tensor in state.items()}

    def distribute(self, *, compiled: bool = False) -> None:
        """Wrap the network for DDP. All ranks call this together."""
        if self._ranks.size > 1:
            # Looking for unused parameters also stops DDP from laying its buckets out anew after
            # the first pass, which would make a resumed run round differently.
            self._wrapped = self._ddp = DistributedDataParallel(
                self._bare, find_unused_parameters=True
            )
            # torch 2.13 renamed the argument, and kept the attribute.
            self._ddp.broadcast_buffers = bool(self._stored_buffers())
        if compiled:
            self._wrapped = torch.compile(self._wrapped, dynamic=True)

    def _seed(self, purpose: str) -> None:
        """Dropout and noise then differ between ranks, and repeat after a resume."""
        seed_generators(purpose, self._recipe.seed, self.step, self._ranks.rank)

    def update(self, windows: Sequence[Window], tallies: Mapping[str, float]) -> Totals:
        """Take one step. `tallies` and the windows' own ride along with the loss's reduction."""
        self._seed("training")
        totals, shares = Totals(), self._shares(windows)
        for number, (window, share) in enumerate(zip(windows, shares, strict=True), start=1):
            last = number == len(windows)
            with self._ddp.no_sync() if self._ddp and not last else nullcontext():
                totals.add(self._accumulate(window, share, tallies if last else {}))
        norm = self._optimiser.gradient_norm()
        sums = {f"the {k[4:]} loss": v for k, v in totals.items() if k.startswith("sum.")}
        self._require_finite(sums | {"the gradient's norm": norm})

        decay = (1 + math.cos(math.pi * self.step / self._total_steps)) / 2
        rate = self._recipe.learning_rate * decay
        self._optimiser.step(rate, max(norm / self._recipe.max_gradient_norm, 1))
        self.step += 1
        totals.add({"steps": 1, "gradient_norm": norm, "learning_rate": rate})
        return totals

    def _shares(self, windows: Sequence[Window]) -> list[float]:
        """Each window's part of the step's frames."""
        if len(windows) == 1:
            return [1.0]
        frames = self._ranks.sum(torch.tensor([each.tallies["frames"] for each in windows]))
        return list((frames / frames.sum()).tolist())

    def _accumulate(
        self, window: Window, share: float, tallies: Mapping[str, float]
    ) -> dict[str, float]:
        # One row has no statistics of its own.
        with _evaluating(self._batch_norms) if window.batch.frames < 2 else nullcontext():
            terms, self._state = self._losses(self._wrapped, window, self._state)
        totals = self._ranks.total({**tallies, **window.tallies, **term_totals(terms)})
        # DDP averages over ranks, where the counts have already divided by them.
        share *= self._ranks.size
        learning = {name: term for name, term in terms.items() if term.sum.requires_grad}
        factors = [share * t.weight / max(totals[f"count.{n}"], 1) for n, t in learning.items()]
        sums = [term.sum for term in learning.values()]
        # Under DDP an error here is most likely a lost rank, which another attempt may mend.
        with nullcontext() if self._ddp else blaming_network("in the backward pass"):
            torch.autograd.backward(sums, list(map(torch.full_like, sums, factors)))
        return totals

    @torch.no_grad()
    def measure(self, windows: Iterable[Window], progress: Callable[[int], None]) -> Validation:
        """The loss over held-back windows, of which every rank has equally many."""
        self._seed("validation")
        totals, state = Totals(), self._initial_state()
        with _evaluating([self.network]):
            for done, window in enumerate(windows):
                with self._ranks.together():
                    progress(done)
                    terms, state = self._losses(self._bare, window, state)
                totals.add(self._ranks.total(window.tallies | term_totals(terms)))
        self._require_finite({"the validation loss": totals.loss})
        frames = int(totals["frames"])
        return Validation(step=self.step, frames=frames, loss=totals.loss if frames else None)

    def _losses(self, module: nn.Module, window: Window, state: State) -> tuple[Terms, State]:
        lanes = window.lanes
        given = state if lanes is None else {name: rows[lanes] for name, rows in state.items()}
        halved = self._recipe.precision != "float32"
        with torch.autocast(self._ranks.device.type, torch.bfloat16) if halved else nullcontext():
            terms, after = module(window.batch, given)
        if lanes is not None:
            after = {
                name: rows.index_copy(0, lanes, after[name].to(rows.dtype))
                for name, rows in state.items()
            }
        return terms, after

    def checkpoint(self, points: tuple[Point, ...]) -> Checkpoint:
        """Gather every rank's lanes. The tensors are live, so it must be written at once."""
        # Every rank goes on, and validates, with the buffers that are stored: rank 0's.
        for buffer in self._stored_buffers():
            self._ranks.broadcast(buffer)
        state = {}
        for name, own in self._state.items():
            whole = torch.zeros(self._recipe.sampler.lanes, *own.shape[1:], dtype=own.dtype)
            whole[self._lanes] = own[: len(self._lanes)].cpu()
            state[name] = self._ranks.sum(whole)
        header = Header(config=self.config, step=self.step, points=points)
        return Checkpoint(header, self.network.state_dict(), dict(self._optimiser.moments), state)

    def drop_moments(self) -> None:
        """After the last step, so that the exported policy fits in their place."""
        self._optimiser = AdamW(self.network, {}, self._recipe.weight_decay)

    def _stored_buffers(self) -> list[Tensor]:
        stored = self.network.state_dict()
        return [buffer for name, buffer in self.network.named_buffers() if name in stored]

    def _require_finite(self, values: Mapping[str, float]) -> None:
        """Every rank gives the same numbers, so all stop here together."""
        for name, value in values.items():
            if not math.isfinite(value):
                raise CilError(
                    Reason.NON_FINITE_LOSS,
                    f"{name} is {value} after step {self.step}. The last good checkpoint is kept; "
                    "try a lower spec.learningRate or spec.weightDecay, in a new run",
                )
