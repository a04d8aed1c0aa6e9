"""Tests a simulator's promises: its declared shapes, seeded scenes and complete snapshots.

A scene is first played straight through, with no restore. Every later way of reaching the same
decisions must give the same bits.
"""

import copy
import multiprocessing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.spaces import ActionSpec
from cil_runtime.simulators import contract
from cil_runtime.simulators.protocol import (
    Action,
    Observation,
    OffersNoOp,
    OffersWrongChoices,
    Outcome,
    Simulator,
)
from cil_runtime.simulators.registry import create_simulator, load_simulator, resolve_tasks
from cil_runtime.simulators.seeds import scene_seed

# Decisions played after each restore: a forgotten velocity or timer takes a few to show.
_HORIZON = 4
# Mostly following the expert reaches contact and success; straying reaches the rest.
_EXPERT_SHARE = 0.75

_Values = dict[str, Any]


@dataclass(frozen=True)
class TaskCheck:
    """How many snapshots of a task were restored, or the first problem found."""

    task: str
    snapshots: int = 0
    problem: str | None = None


@dataclass(frozen=True)
class _Decision:
    state: bytes
    action: Action
    values: _Values


@dataclass(frozen=True)
class _Recording:
    task: str
    seed: int
    start: _Values
    decisions: list[_Decision]


class _Fault(Exception):
    """A promise that the simulator broke."""


def check_simulator(
    name: str,
    options: Mapping[str, Any],
    tasks: Sequence[str] = (),
    *,
    scenes: int = 3,
    frames: int = 30,
) -> Iterator[TaskCheck]:
    """Check each of `tasks`, or else every task on offer."""
    resolved = resolve_tasks(name, options, tasks) or load_simulator(name).tasks(options)
    spawn = multiprocessing.get_context("spawn")
    for task in resolved:
        try:
            recordings = _check_here(name, options, task, scenes, frames)
            with _during("in a fresh process"), ProcessPoolExecutor(1, spawn) as fresh:
                fresh.submit(_check_restores_alone, name, options, recordings).result()
        except _Fault as fault:
            yield TaskCheck(task, problem=str(fault))
        else:
            yield TaskCheck(task, snapshots=sum(len(r.decisions) for r in recordings))


def _check_here(
    name: str, options: Mapping[str, Any], task: str, scenes: int, frames: int
) -> list[_Recording]:
    with _during("on starting"):
        simulator = create_simulator(name, options, [task])
        _require(contract.declaration_faults(simulator))
    with _during("while playing"):
        seeds = [scene_seed("train", 0, task, index) for index in range(scenes)]
        recordings = [_record(simulator, task, seed, frames) for seed in seeds]
    for recording in recordings:
        with _during("the task and the seed don't determine the scene"):
            _reset(simulator, recording)
            _replay(simulator, recording.decisions, "after the same reset and actions")
        _check_restores(simulator, recording)
    return recordings


def _check_restores_alone(
    name: str, options: Mapping[str, Any], recordings: list[_Recording]
) -> None:
    """In this process nothing was played, so state that a snapshot only refers to is absent."""
    simulator = create_simulator(name, options, [recordings[0].task])
    for recording in reversed(recordings):
        with _during("the task and the seed don't determine the scene"):
            _reset(simulator, recording)
        _check_restores(simulator, recording)


def _check_restores(simulator: Simulator, recording: _Recording) -> None:
    # Backwards, so that whatever a snapshot omits is left at a value from another frame.
    for frame in reversed(range(len(recording.decisions))):
        with _during("the snapshot is incomplete"):
            simulator.restore(recording.decisions[frame].state)
            where = f"after restoring frame {frame} of seed {recording.seed}"
            _replay(simulator, recording.decisions[frame : frame + _HORIZON], where)


def _record(simulator: Simulator, task: str, seed: int, frames: int) -> _Recording:
    rng = np.random.default_rng(seed)
    observation = simulator.reset(task, seed)
    _require(contract.observation_faults(observation, simulator.schema), "reset(): ")
    recording = _Recording(task, seed, _observed(simulator, observation), [])
    for _ in range(frames):
        state = simulator.snapshot()
        if not isinstance(state, bytes):
            raise _Fault(f"snapshot() returned a {type(state).__name__}, not bytes")
        expert = copy.deepcopy(simulator.expert())
        _check_proposals(simulator, expert)
        follow = rng.random() < _EXPERT_SHARE
        action = expert if expert and follow else random_action(simulator.action_spec, rng)
        before = _observed(simulator, observation)
        outcome = simulator.step(action)
        _require(contract.outcome_faults(outcome, simulator), "step(): ")
        with _during("step() overwrote an observation that it had returned; return a copy"):
            _compare(before, _observed(simulator, observation))
        recording.decisions.append(_Decision(state, action, _values(simulator, expert, outcome)))
        observation = outcome.observation
        if outcome.success or outcome.terminated:
            break
    return recording


def _check_proposals(simulator: Simulator, expert: Action | None) -> None:
    spec = simulator.action_spec
    if expert is not None:
        _require(contract.action_faults(expert, spec), "expert(): ")
    if isinstance(simulator, OffersNoOp):
        _require(contract.action_faults(simulator.no_op(), spec), "no_op(): ")
    if isinstance(simulator, OffersWrongChoices):
        for action in simulator.wrong_choices():
            _require(contract.action_faults(action, spec), "wrong_choices(): ")


def random_action(spec: ActionSpec, rng: np.random.Generator) -> Action:
    """Uniform over kinds, durations and coordinates."""
    kind = int(rng.integers(len(spec.kinds)))
    coordinates = rng.uniform(-1, 1, spec.max_coordinates).astype(np.float32)
    coordinates[len(spec.kinds[kind].coordinates) :] = 0
    return Action(kind, int(rng.integers(len(spec.durations))), coordinates)


def _reset(simulator: Simulator, recording: _Recording) -> None:
    observation = simulator.reset(recording.task, recording.seed)
    _compare(recording.start, _observed(simulator, observation), "after the same reset, ")


def _replay(simulator: Simulator, decisions: Sequence[_Decision], where: str) -> None:
    for count, decision in enumerate(decisions, 1):
        expert = copy.deepcopy(simulator.expert())
        values = _values(simulator, expert, simulator.step(decision.action))
        _compare(decision.values, values, f"{where}, at decision {count}, ")


def _observed(simulator: Simulator, observation: Observation) -> _Values:
    schema = simulator.schema
    features = zip(schema.features, observation.features.tolist(), strict=True)
    return {
        **{f"the feature {name!r}": value for name, value in features},
        "the number of bodies": len(observation.bodies),
        **{
            f"{name!r} of body {index}": value
            for index, body in enumerate(observation.bodies.tolist())
            for name, value in zip(schema.body_features, body, strict=True)
        },
    }


def _values(simulator: Simulator, expert: Action | None, outcome: Outcome) -> _Values:
    """Everything that a dataset keeps of one decision, under names that a message can use."""
    advice = expert and (expert.kind, expert.duration, expert.coordinates.tolist())
    return {
        **_observed(simulator, outcome.observation),
        "the expert's action": advice,
        "the reward": outcome.reward,
        "success": outcome.success,
        "terminated": outcome.terminated,
        "steps": outcome.steps,
        "the next snapshot": simulator.snapshot(),
    }


def _compare(first: _Values, again: _Values, where: str = "") -> None:
    for name, value in first.items():
        if again.get(name) != value:
            change = "differs" if isinstance(value, bytes) else f"is {again.get(name)}, not {value}"
            raise _Fault(f"{where}{name} {change}")


def _require(faults: Iterable[str], where: str = "") -> None:
    if message := "; ".join(faults):
        raise _Fault(where + message)


@contextmanager
def _during(context: str) -> Iterator[None]:
    """Put `context` before a fault, and make one of whatever the simulator raises."""
    try:
        yield
    except _Fault as fault:
        raise _Fault(f"{context}: {fault}") from None
    except Exception as error:
        if isinstance(error, CilError) and error.reason is not Reason.SIMULATOR_FAILED:
            raise
        raise _Fault(f"{context}: it raised {error!r}") from error
