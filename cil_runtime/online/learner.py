"""Learns from the newest iterations, which it scores again with its newest critic."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from cil_runtime.algorithms import Groups, Targets
from cil_runtime.algorithms.registry import checked_targets
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.model.mlp import MLP, MLPTower
from cil_runtime.online.experience import Frames, Scoring
from cil_runtime.online.networks import Rows, Tower
from cil_runtime.online.plan import Plan
from cil_runtime.online.position import Arrays, Statistics
from cil_runtime.online.scaling import followed_by
from cil_runtime.online.schedule import Pace
from cil_runtime.online.traits import Traits

# Rows that go through the critic together, and so stay in the CPU's cache.
_CHUNK = 1024
# Of the actor's batch. The rest is from the last two iterations.
_OLD_SHARE = 0.35


class Lesson(NamedTuple):
    """What an iteration of learning saw."""

    groups: Groups
    targets: Targets
    age: np.ndarray
    updates: int
    loss: float


class Learner(nn.Module):
    """Its `tensors` and its `statistics` are all that the next lesson depends on."""

    def __init__(
        self, plan: Plan, traits: Traits, statistics: Statistics, tensors: Arrays | None = None
    ) -> None:
        super().__init__()
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(plan.training.seed)
            shape = plan.training.model.options or {}
            network = MLP(traits.schema, traits.action_spec, plan.dataset.tasks, shape)
        self.network, self.statistics = network, statistics
        self._spec, self._algorithm = traits.action_spec, plan.algorithm()
        self.clock = nn.Parameter(torch.zeros(network.critic.features.out_features))
        self._trained = list(self.parameters())
        self.average = copy.deepcopy(network.actor).requires_grad_(False)
        """A moving average of the actor's weights, which is the policy that is judged."""
        self._moments: list[list[Tensor]] = [[], [], []]
        for number, parameter in enumerate(self._trained):
            first = torch.zeros_like(parameter), torch.zeros_like(parameter), torch.zeros(())
            for kind, (moments, value) in enumerate(zip(self._moments, first, strict=True)):
                self.register_buffer(f"moment_{kind}_{number}", value)
                moments.append(value)
        if tensors:
            self.load_state_dict({name: torch.from_numpy(each) for name, each in tensors.items()})

    def tensors(self) -> Arrays:
        return {name: each.numpy() for name, each in self.state_dict().items()}

    def actor(self, *, averaged: bool = False) -> Tower:
        return self._tower(self.average if averaged else self.network.actor)

    def critic(self) -> Tower:
        """It gives returns."""
        tower, found = self._tower(self.network.critic, self.clock), self.statistics
        weight, bias = tower.layers[-1]
        tower.layers[-1] = weight * found.scale, bias * found.scale + found.level
        return tower

    def learn(
        self,
        frames: Frames,
        age: np.ndarray,
        scoring: Scoring,
        pace: Pace,
        rng: np.random.Generator,
    ) -> Lesson:
        """From frames `[F]`, each `age` iterations old."""
        found = self.statistics
        found.lessons, found.updates = found.lessons + 1, found.updates + pace.updates
        self._follow_inputs(frames.inputs[age == 0])
        task = torch.from_numpy(frames.task)
        groups = scoring.groups(frames, self._values(frames, task, scoring))
        targets = checked_targets(self._algorithm, groups)
        returns = groups.score if targets.returns is None else targets.returns
        returns = returns.reshape(len(age), -1).mean(1) - scoring.baseline(frames.left)
        self._follow_returns(returns)
        self._follow_spread(frames.action.coordinates[age == 0], targets.weight[age == 0], pace)

        inputs, nearness = (
            _tensor(found.scaling.apply(frames.inputs)),
            scoring.nearness(frames.left),
        )
        for_critic = inputs, task, _tensor(nearness), _tensor((returns - found.level) / found.scale)
        for_actor = inputs, task, *self._imitated(frames, targets.weight)
        # Old frames keep the actor from forgetting, and new ones are around what it does now.
        size, recent = (pace.updates, pace.batch), np.flatnonzero(age < 2)
        anywhere = rng.integers(len(age), size=size)
        mixed = np.where(rng.random(size) < _OLD_SHARE, anywhere, rng.choice(recent, size))
        of_critic = zip(*(each[torch.from_numpy(anywhere)] for each in for_critic), strict=True)
        of_actor = zip(*(each[torch.from_numpy(mixed)] for each in for_actor), strict=True)
        for judged, imitated in zip(of_critic, of_actor, strict=True):
            loss = self._actor_loss(*imitated) + self._critic_loss(*judged)
            self._update(loss, pace.learning_rate)

        if not loss.isfinite():
            message = f"the loss is {loss.item()} after {found.updates:,} updates"
            raise CilError(Reason.NON_FINITE_LOSS, message)
        for mean, own in zip(
            self.average.parameters(), self.network.actor.parameters(), strict=True
        ):
            mean.lerp_(own.detach(), max(pace.averaging, 1 / found.lessons))
        return Lesson(groups, targets, age, pace.updates, loss.item())

    @torch.no_grad()
    def _values(self, frames: Frames, task: Tensor, scoring: Scoring) -> np.ndarray:
        found, shape = self.statistics, frames.reward.shape
        inputs = _tensor(found.scaling.apply(frames.outcome)).flatten(0, 1)
        nearness = _tensor(scoring.nearness(frames.left_after)).flatten()
        chunks = (
            torch.split(each, _CHUNK)
            for each in (inputs, task.repeat_interleave(shape[1]), nearness)
        )
        values = torch.cat([self._value(*chunk) for chunk in zip(*chunks, strict=True)])
        return np.asarray(values.view(shape).numpy().astype(float) * found.scale + found.level)

    def _value(self, inputs: Tensor, task: Tensor, nearness: Tensor) -> Tensor:
        critic = self.network.critic
        return critic.rest(critic.first(inputs, task).addr_(nearness, self.clock))[:, 0]

    def _critic_loss(
        self, inputs: Tensor, task: Tensor, nearness: Tensor, wanted: Tensor
    ) -> Tensor:
        return nn.functional.mse_loss(self._value(inputs, task, nearness), wanted)

    def _imitated(self, frames: Frames, weight: np.ndarray) -> list[Tensor]:
        """The weight of each kind and of each duration, and each kind's weighted coordinates."""
        action, spec = frames.action, self._spec
        by_kind = np.eye(len(spec.kinds))[action.kind] * weight[..., None]
        durations = (np.eye(len(spec.durations))[action.duration] * weight[..., None]).sum(1)
        return list(map(_tensor, (by_kind.sum(1), durations, by_kind.mT @ action.coordinates)))

    def _actor_loss(
        self, inputs: Tensor, task: Tensor, kinds: Tensor, durations: Tensor, coordinates: Tensor
    ) -> Tensor:
        """The weighted log-likelihood of the candidates, but for a constant."""
        actor = self.network.actor
        *logits, means = self.network.split(actor.rest(actor.first(inputs, task)))
        terms = [
            nn.functional.cross_entropy(own, wanted)
            for own, wanted in zip(logits, (kinds, durations), strict=True)
            if wanted.shape[1] > 1
        ]
        if means.numel():
            terms.append(nn.functional.mse_loss(means * kinds[..., None], coordinates))
        return sum(terms[1:], terms[0]) if terms else 0 * logits[0].sum()

    def _update(self, loss: Tensor, learning_rate: float) -> None:
        """`torch.optim.AdamW` would import the compiler, which takes as long as a small task."""
        gradients = torch.autograd.grad(loss, self._trained, materialize_grads=True)
        with torch.no_grad():
            adamw(
                list(self._trained),
                [each.contiguous() for each in gradients],
                self._moments[0],
                self._moments[1],
                [],
                self._moments[2],
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.99,
                lr=learning_rate,
                weight_decay=0.01,
                eps=1e-8,
                maximize=False,
            )

    @torch.no_grad()
    def _follow_inputs(self, inputs: Rows) -> None:
        """Rescale the features without changing what any network computes."""
        found, count = self.statistics, self.average.features.in_features
        old = found.scaling
        new = found.scaling = followed_by(
            old, inputs[:, :count], max(1 / (1 + found.lessons), 0.01)
        )
        shift = _tensor((new.mean - old.mean) / old.scale)[:count]
        # A column that never varied has an infinite scale, and weights that haven't been trained.
        ratio = _tensor(
            np.divide(
                new.scale, old.scale, where=np.isfinite(old.scale), out=np.zeros_like(old.scale)
            )
        )[:count]
        for tower in (self.network.actor, self.network.critic, self.average):
            tower.features.bias.add_(tower.features.weight @ shift)
            tower.features.weight.mul_(ratio)

    @torch.no_grad()
    def _follow_returns(self, returns: np.ndarray) -> None:
        """Rescale the critic's output without changing its returns, as PopArt does."""
        found, output = self.statistics, self.network.critic.output
        rate = max(1 / found.lessons, 0.1)
        level = found.level + rate * (returns.mean() - found.level)
        scale = found.scale + rate * (returns.std() + 1e-6 * abs(level) + 1e-12 - found.scale)
        if found.lessons > 1:
            output.weight *= found.scale / scale
            output.bias.copy_((output.bias * found.scale + found.level - level) / scale)
        found.level, found.scale = float(level), float(scale)

    def _follow_spread(self, coordinates: Rows, weight: np.ndarray, pace: Pace) -> None:
        """Widen a coordinate where the far candidates are the better ones, as CMA-ES does."""
        gaps = np.square(coordinates - coordinates.mean(1, keepdims=True))
        weighted = (weight[..., None] * gaps).sum(1).mean(0)
        ratio = (weighted / (gaps.mean((0, 1)) + 1e-12)).clip(0.5, 2)
        spread = self.statistics.spread * ratio**0.1
        self.statistics.spread = spread.clip(pace.least_spread, 1).astype(np.float32)

    def _tower(self, tower: MLPTower, clock: Tensor | None = None) -> Tower:
        assert isinstance(tower.norm, nn.LayerNorm)
        weights = [layer.weight for layer in (tower.features, tower.slots) if layer]
        layers: Any = [*tower.hidden, tower.output]
        return Tower(
            self.statistics.scaling,
            _array(torch.cat(weights, 1).T),
            _array(tower.task + tower.features.bias),
            (_array(tower.norm.weight), _array(tower.norm.bias)),
            [(_array(layer.weight.T), _array(layer.bias)) for layer in layers],
            None if clock is None else _array(clock),
        )


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums round alike on any machine of a kind, and the other cores are the workers'."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _tensor(values: np.ndarray) -> Tensor:
    """A copy, since torch aligns its own memory and BLAS may round by alignment."""
    return torch.tensor(values, dtype=torch.float32)


def _array(values: Tensor) -> Rows:
    return values.detach().numpy().copy()
