"""Any policy in one simulator: step by step in the environment's terms, or for a batch's lanes."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.extras import missing_extra
from cil_runtime.outside.environment import Environment
from cil_runtime.outside.loading import POLICIES, Source, load_actor
from cil_runtime.outside.memory import Snapshots, global_generators
from cil_runtime.simulators.cameras import take_picture
from cil_runtime.simulators.core import Batch, States
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.spaces import Actions, Observation, Observations

# Long enough for most action queues to be caught half full.
_TRIAL_STEPS = 6


class Memory(NamedTuple):
    """A policy partway through an episode. It can be used many times, and in any process."""

    actor: bytes
    generators: dict[str, Any]
    held: Any
    steps_held: int
    previous: Any = None
    """The last observation, which some environments repeat in the next."""
    decision: Any = None
    """The `Action` that `decide` came to."""


class OutsidePolicy:
    """Loading plays a few steps of `task`, and refuses a policy that doesn't fit it.

    Every episode starts from the policy as it was loaded, with the global generators of `random`,
    NumPy and torch seeded by the scene. Another of the simulator's tasks needs no new object.
    """

    def __init__(self, source: Source, simulator: Simulator, task: str) -> None:
        self.name = source if isinstance(source, str) else source.uri
        self.environment = environment = Environment(simulator, task)
        environment.reset(0)
        self._every_generator = global_generators()
        with self.own_generators(), self._refusing(f"can't be loaded for {task}"):
            self._actor = load_actor(source, environment)
            self._snapshots = Snapshots(self._actor)
            self._fresh = self._snapshots.save(self._actor)
        # Loading may have imported torch.
        self._generators = self._every_generator = global_generators()
        with self.own_generators(), self._refusing(f"doesn't fit {task}"):
            self._try_out()

    def begin(self) -> None:
        """Start an episode in the environment's present scene."""
        self._actor = self._snapshots.load(self._fresh)
        self._held, self._steps_held = None, 0
        for generator in self._every_generator.values():
            generator.seed(self.environment.seed % 2**32)
        with POLICIES.blaming("in reset"):
            self._actor.reset()

    def act(self) -> Any:
        """The environment's own action, for its present observation. Ask at every step."""
        if not self._steps_held:
            with POLICIES.blaming(f"at step {self.environment.steps}"):
                action = self._actor.act(self.environment)
            self._held = action.detach().cpu().numpy() if hasattr(action, "detach") else action
            self._steps_held = self._actor.hold
        self._steps_held -= 1
        return self._held

    def sample(self, seed: Sequence[int] | None) -> None:
        """Make its draws from here on those of `seed`. With None, it samples only if it must."""
        actor, rng = self._actor, np.random.default_rng(seed)
        actor.rng = None if seed is None else rng
        if seed is not None:
            for generator in self._generators.values():
                generator.seed(int(rng.integers(2**32)))
            for own in actor.generators():
                own.bit_generator.state = type(own.bit_generator)(int(rng.integers(2**63))).state

    def save(self) -> Memory:
        with POLICIES.blaming("while its memory was being copied"):
            actor = self._snapshots.save(self._actor)
        generators = {name: each.get() for name, each in self._generators.items()}
        return Memory(actor, generators, *deepcopy((self._held, self._steps_held)))

    def load(self, memory: Memory) -> None:
        self._actor = self._snapshots.load(memory.actor)
        self._held, self._steps_held = memory.held, memory.steps_held
        for name, state in memory.generators.items():
            self._generators[name].set(state)

    def act_lanes(
        self, batch: Batch, states: States, seen: Observations, memories: Sequence[Memory | None]
    ) -> tuple[Actions, list[Memory]]:
        """One decision in each row, and its memory afterwards. None begins an episode.

        `batch` is of this policy's simulator. No row's action depends on another row.
        """
        environment, after = self.environment, []
        with self.own_generators():
            for row, memory in enumerate(memories):
                environment.task, environment.seed = states.task[row], int(states.seed[row])
                if environment.cameras:
                    batch.visit(states, row)
                after.append(self.decide(self._pictured(seen.one(row)), memory))
        return Actions.of([each.decision for each in after]), after

    def decide(self, observation: Observation, memory: Memory | None) -> Memory:
        """Call it within `own_generators`.

        A policy with memory counts steps, as a queue of actions does. It is asked for all those of
        the decision, and their mean is held.
        """
        environment = self.environment
        environment.show(observation, memory and memory.previous)
        previous = deepcopy(environment.native)
        if memory:
            self.load(memory._replace(steps_held=0))
        else:
            self.begin()
        first = self.checked(self.act())
        further = environment.steps_of(first) - 1 if self.remembers else 0
        every = [first, *(self.checked(self.act()) for _ in range(further))]
        mean = np.mean([each.coordinates for each in every if each.kind == first.kind], 0)
        return self.save()._replace(previous=previous, decision=replace(first, coordinates=mean))

    def features_read(self) -> tuple[str, ...] | None:
        """The robot's own, if its first action depends on nothing else but pictures. Else None."""
        environment, schema = self.environment, self.environment.simulator.schema
        own = schema.features_in(getattr(environment.simulator, "proprioception", ()))
        environment.reset(0)
        seen, others = self._pictured(environment.observation), ~np.isin(schema.features, own)
        moved = replace(
            seen,
            features=np.where(others, seen.features + 0.25, seen.features),
            bodies=seen.bodies + 0.25,
        )
        with self.own_generators():
            before, after = (self.decide(each, None).decision.coordinates for each in (seen, moved))
        return tuple(own) if np.array_equal(before, after) else None

    def _pictured(self, observation: Observation) -> Observation:
        simulator, cameras = self.environment.simulator, self.environment.cameras.values()
        return replace(observation, images={c.name: take_picture(simulator, c) for c in cameras})

    def checked(self, action: Any) -> Any:
        """One of its actions as an `Action`."""
        try:
            return self.environment.from_native(action)
        except (ValueError, TypeError, LookupError) as error:
            message = f"{self.name} gave an action that {self.environment.task} can't take: {error}"
            raise CilError(Reason.SCHEMA_MISMATCH, message) from error

    def require_snapshots(self) -> None:
        """Refuse a policy that doesn't repeat itself from a snapshot, before branching from one."""
        with self.own_generators():
            self.environment.reset(0)
            self.begin()
            played = []
            for _ in range(_TRIAL_STEPS):
                played.append((self.environment.save(), self.save(), result := self._step()))
                if not result[1]:
                    break
            # Backwards, so that memory which the snapshots miss is out of step.
            for moment, memory, (action, _) in reversed(played):
                self.environment.load(moment)
                self.load(memory)
                if self._step()[0] != action:
                    raise CilError(
                        Reason.INVALID_SETTINGS,
                        f"{self.name} acts otherwise when it is put back in the same state. Keep "
                        "its memory and its generator in the attributes of a class with "
                        "act(observation), not in global variables",
                    )

    @contextmanager
    def own_generators(self) -> Iterator[None]:
        """Afterwards the global generators are as the caller had them."""
        before = [(each, each.get()) for each in self._every_generator.values()]
        try:
            yield
        finally:
            for generator, state in before:
                generator.set(state)

    def _step(self) -> tuple[bytes, bool]:
        """The action in a form that can be compared, and whether the episode goes on."""
        checked = self.checked(action := self.act())
        outcome = self.environment.step(action)
        return pickle.dumps((checked.kind, checked.coordinates.tolist())), not outcome.ended

    def _try_out(self) -> None:
        """Generators that it doesn't draw from are left out of its memory, being large."""
        self.begin()
        before, changed = self.save(), False
        for _ in range(_TRIAL_STEPS):
            goes_on = self._step()[1]
            # At every step, since a queue of actions may be empty again at the last.
            changed = changed or self.save().actor != before.actor
            if not goes_on:
                break
        after = self.save().generators
        drawn = [n for n in after if pickle.dumps(before.generators[n]) != pickle.dumps(after[n])]
        self._generators = {name: self._generators[name] for name in drawn}
        self.remembers = bool(drawn) or changed
        self.can_sample = self._actor.can_sample or bool(drawn or self._actor.generators())

    @contextmanager
    def _refusing(self, problem: str) -> Iterator[None]:
        try:
            with POLICIES.blaming("to load"):
                yield
        except CilError as error:
            cause = error.__cause__
            if isinstance(cause, ModuleNotFoundError) and (known := missing_extra(cause.name)):
                raise known from cause
            message = error.message.removeprefix("the policy failed to load:\nValueError: ")
            raise CilError(error.reason, f"{self.name} {problem}: {message}") from cause
