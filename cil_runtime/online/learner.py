"""Learns from groups of any age, which it scores again with its newest critics.

A critic learns the return of each action played. Where there are two, the lower counts, as in TD3
(Fujimoto et al., 2018). A lesson's targets stand still, so they need no target networks.
"""

import copy
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from cil_runtime.algorithms import Algorithm, Groups, Targets
from cil_runtime.algorithms.base import Flags, Floats
from cil_runtime.algorithms.registry import checked_targets
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.online.actor_critic import ActorCritic
from cil_runtime.online.experience import Frames, Pace, Scoring, Shown, inputs_of
from cil_runtime.online.networks import Rows, Tower, Trained
from cil_runtime.online.scaling import Scaling, followed_by, scaling_of
from cil_runtime.spaces import Actions, ActionSpec, Observations

# Frames that go through the networks together, and so stay in the CPU's cache.
_CHUNK = 256
# With fewer values in a layer, two threads would mostly wait for the GIL.
_TWO_THREADS = 256 * 128
# Of the critics' rows, the share that has no action, and so teaches the value of a state.
_STATE_SHARE = 1 / 16
# The critics' values are taken this far beside the actor's action, so that no narrow peak counts.
_SMOOTHING = 0.15
# How far the actor's target lies up the critic's slope, on average.
_CLIMB = 0.3
# A slight pull toward zero keeps a coordinate that has no effect from drifting.
_CENTRING = 0.003
# With more than these, the actor finds the errors of a single critic. With fewer, the lower of
# two makes it timid.
_FEW_COORDINATES = 7


class Lesson(NamedTuple):
    """What an iteration of learning saw."""

    groups: Groups
    targets: Targets
    updates: int
    loss: float


@dataclass
class Learner:
    """Its fields are all that the next lesson depends on."""

    actor: Trained
    critics: list[Trained]
    average: Tower
    """A moving average of the actor's weights, which is the policy that is judged."""
    scaling: Scaling
    bodies: Scaling
    """Fixed, since frames hold their bodies scaled already."""
    level: float = 0.0
    scale: float = 1.0
    """A critic's output is a return less `level`, over this."""
    lessons: int = 0
    residual: int = 0
    """Whether the actor corrects another policy."""

    def networks(self, spec: ActionSpec, *, averaged: bool = False) -> ActorCritic:
        """Views of the weights, which the next lesson changes."""
        actor = self.average if averaged else self.actor.tower
        critics = [each.tower for each in self.critics]
        scales = self.scaling, self.bodies, self.level, self.scale
        return ActorCritic(actor, critics, spec, *scales, bool(self.residual))

    def learn(
        self,
        frames: Frames,
        shown: Shown | None,
        algorithm: Algorithm,
        spec: ActionSpec,
        scoring: Scoring,
        pace: Pace,
        rng: Generator,
    ) -> Lesson:
        """From whole trunks `[F]`."""
        self.lessons += 1
        if self.average.sizes[1] < pace.width:
            self.actor, self.average = self.actor.doubled(0), self.average.doubled(0)
            self.critics = [each.doubled(1 + n) for n, each in enumerate(self.critics)]
        # The weights aren't rescaled with it: those of an input that begins to move would blow up.
        sample = frames.inputs[rng.integers(len(frames.left), size=256)]
        self.scaling = followed_by(self.scaling, sample, max(1 / (1 + self.lessons), 0.01))
        networks, (count, k) = self.networks(spec), frames.action.kind.shape
        groups, targets, returns, values = _scored(frames, networks, algorithm, scoring, rng)
        self._follow_returns(returns)

        rows = networks.rows(frames.inputs[:, None], frames.task, scoring.nearness(frames.left))
        tried = networks.with_actions(rows, frames.action)
        states = rng.integers(count, size=int(returns.size * _STATE_SHARE))
        played = tried[:, : returns.shape[1]].reshape(returns.size, -1)
        inputs = np.concatenate([played, rows[states, 0]])
        wanted = ((np.append(returns, values[states]) - self.level) / self.scale).astype(np.float32)
        seen = rows[:, 0, : self.average.sizes[0]]
        if self.residual:
            # An input whose weights are all zero may not be read, so they stay zero.
            seen = seen * self.actor.tower.parts[0].any(1)
            inputs *= self.critics[0].tower.parts[0].any(1)
        led = np.broadcast_to(groups.trust, (count, 1))
        # Where nobody leads, the search has as much say as it has beside a teacher.
        weight = targets.weight * np.where(led, 1, 1 - pace.trust)
        imitation = _imitation(frames.action, weight, networks)

        def slope(critic: Tower, chosen: np.ndarray, outputs: Rows) -> Rows:
            outputs = (
                networks.corrected(outputs, frames.inputs[chosen]) if self.residual else outputs
            )
            own, means = imitation(chosen, outputs.copy()), networks.choices_of(outputs).means
            if algorithm.climbs and means.size:
                candidate = rng.integers(k, size=len(chosen))
                at = np.arange(len(chosen)), frames.action.kind[chosen, candidate]
                slopes = networks.choices_of(own).means
                slopes *= led[chosen, None]
                own_rows = networks.with_coordinates(tried[chosen, candidate], means[at])
                slopes[at] += (1 - pace.trust) * _climbed(critic, own_rows, means[at])
            return own

        def critics_steps() -> Iterator[tuple[int, Tower]]:
            """The actor gets a copy of one, so no bit depends on how far behind it is."""
            towers, turns = networks.critics, itertools.count(self.actor.steps)
            for number, chosen in enumerate(order):
                judged, squared = inputs[chosen], partial(_squared, wanted[chosen, None])
                for critic in self.critics:
                    critic.step(judged, squared, pace.learning_rate)
                if number % 2 or shown or led.any():
                    yield number, copy.deepcopy(towers[next(turns) // 3 % len(towers)])

        def actors_step(after: tuple[int, Tower]) -> None:
            number, critic = after
            if number % 2 or not shown:
                chosen = rng.integers(count, size=pace.batch)
                self.actor.step(
                    seen[chosen], partial(slope, critic, chosen), pace.learning_rate / 2
                )
            else:
                self._imitate(shown[rng.integers(len(shown.task), size=pace.batch)], networks, pace)

        order = np.resize(rng.permutation(len(inputs)), (pace.updates, pace.batch))
        is_large = pace.batch * self.average.sizes[1] >= _TWO_THREADS
        with ThreadPoolExecutor(1, "actor") as beside:
            list((beside.map if is_large else map)(actors_step, critics_steps()))

        errors = networks.critics[0](inputs[order[-1]])[:, 0] - wanted[order[-1]]
        loss = float(np.square(errors).mean())
        if not np.isfinite(loss + self.actor.tower.weights.sum()):
            message = f"the loss is not finite after {self.critics[0].steps:,} updates"
            raise CilError(Reason.NON_FINITE_LOSS, message)
        share = max(pace.averaging, 1 / self.lessons)
        self.average.weights += share * (self.actor.tower.weights - self.average.weights)
        return Lesson(groups, targets, pace.updates, loss)

    def _imitate(self, shown: Shown, networks: ActorCritic, pace: Pace) -> None:
        inputs = inputs_of(shown.seen, self.bodies)
        seen = networks.rows(inputs[:, None], shown.task)[:, 0, : self.average.sizes[0]]
        slope = _imitation(shown.action[:, None], np.full((len(seen), 1), pace.trust), networks)
        self.actor.step(seen, partial(slope, slice(None)), pace.learning_rate / 2)
        # Otherwise it fits a few demonstrations by whatever features tell them apart.
        self.actor.tower.weights *= 1 - pace.trust * pace.learning_rate

    def _follow_returns(self, returns: np.ndarray) -> None:
        """Rescale the critics' outputs without changing their returns, as PopArt does."""
        rate = max(1 / self.lessons, 0.1)
        level = self.level + rate * (returns.mean() - self.level)
        scale = self.scale + rate * (returns.std() + 1e-6 * abs(level) + 1e-12 - self.scale)
        for critic in self.critics if self.lessons > 1 else ():
            *_, matrix, bias = critic.tower.parts
            matrix *= self.scale / scale
            bias[:] = (bias * self.scale + self.level - level) / scale
        self.level, self.scale = float(level), float(scale)


def new_learner(
    seen: Observations,
    tasks: int,
    hidden: list[int],
    spec: ActionSpec,
    rng: Generator,
    hides: Flags | None,
) -> Learner:
    """Its scales are those of `seen`. A residual has `hides`: the inputs that it may not read."""
    scaling, bodies = scaling_of(seen.features), scaling_of(seen.bodies[seen.mask])
    # What hasn't varied yet may do so later.
    bodies.scale[np.isinf(bodies.scale)] = 1
    choices, width = len(spec.durations) + len(spec.kinds), spec.max_coordinates
    inputs = inputs_of(seen, bodies).shape[1] + (residual := hides is not None) * width
    actor = Tower.drawn([inputs + tasks, *hidden, choices + len(spec.kinds) * width], rng)
    sizes = [inputs + tasks + 1 + choices + width, *hidden, 1]
    critics = [Tower.drawn(sizes, rng) for _ in range(2 if width > _FEW_COORDINATES else 1)]
    for first, *_ in (each.parts for each in (actor, *critics) if tasks > 1):
        first[inputs : inputs + tasks] = rng.normal(0, 0.5, (tasks, hidden[0]))
    if hides is not None:
        actor.parts[0][np.flatnonzero(hides)] = actor.parts[-2][:] = 0
        # A stored critic gives values from the state alone.
        for critic in critics:
            critic.parts[0][inputs - width : inputs] = 0
    trained, average = [Trained.of(each) for each in critics], copy.deepcopy(actor)
    return Learner(Trained.of(actor), trained, average, scaling, bodies, residual=residual)


def _scored(
    frames: Frames, networks: ActorCritic, algorithm: Algorithm, scoring: Scoring, rng: Generator
) -> tuple[Groups, Targets, Floats, Floats]:
    """What the actor learns from. Then the returns of each action played, and of each state."""
    count, width = len(frames.left), networks.spec.max_coordinates
    noise = _SMOOTHING * rng.standard_normal((count, 1, width), np.float32)
    chunks = [slice(start, start + _CHUNK) for start in range(0, count, _CHUNK)]
    values = [networks.values(frames[rows], scoring, noise[rows]) for rows in chunks]
    groups = scoring.groups(frames, np.concatenate(values))
    targets, returns = checked_targets(algorithm, groups), groups.score
    if targets.outcome_returns is not None:
        onwards = groups.reward + scoring.discount * targets.outcome_returns
        returns = np.where(groups.ended | frames.diverged, returns, onwards)
    judged = returns = returns - scoring.baseline(frames.left)[:, None]
    if frames.action.kind.shape[1] > (1 if scoring.stochastic else returns.shape[1]):
        expected = [networks.expected(frames[rows], scoring, flat=True) for rows in chunks]
        groups = scoring.foreseen(frames, judged := np.concatenate(expected))
        targets = checked_targets(algorithm, groups)
    return groups, targets, returns, (judged * targets.weight).sum(1)


def _squared(wanted: Rows, outputs: Rows) -> Rows:
    return outputs - wanted


def _climbed(critic: Tower, rows: Rows, means: Rows) -> Rows:
    """The deterministic policy gradient, as the slope of a squared error. It stops at a bound."""
    uphill = critic.slope(rows, means.shape[1])
    uphill *= _CLIMB / (np.abs(uphill).mean() + 1e-20)
    return np.asarray(means - (means.clip(-1, 1) + uphill).clip(-1, 1) + _CENTRING * means)


def _imitation(action: Actions, weight: np.ndarray, networks: ActorCritic) -> Callable[..., Rows]:
    """The slope of the candidates' weighted log-likelihood, given rows and the actor's outputs.

    That is cross-entropy for kinds and durations, and squared error for each kind's coordinates.
    """
    spec = networks.spec
    by_kind = np.eye(len(spec.kinds))[action.kind] * weight[..., None]
    durations = (np.eye(len(spec.durations))[action.duration] * weight[..., None]).sum(1)
    kinds, coordinates = by_kind.sum(1), by_kind.swapaxes(1, 2) @ action.coordinates

    def slope(rows: np.ndarray | slice, outputs: Rows) -> Rows:
        *logits, means = networks.choices_of(outputs)
        for own, wanted in zip(logits, (kinds[rows], durations[rows]), strict=True):
            odds = np.exp(own - own.max(1, keepdims=True))
            own[:] = odds * (wanted.sum(1) / odds.sum(1))[:, None] - wanted
        means[:] = means * kinds[rows, :, None] - coordinates[rows]
        return outputs

    return slope
