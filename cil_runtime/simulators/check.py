"""Tests a simulator's promises: its declared shapes, seeded scenes and complete snapshots.

A scene is first played straight through, with no restore. Every later way of reaching the same
decisions must give the same bits.
"""

import contextlib
import multiprocessing
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators import contract
from cil_runtime.simulators.check_batch import batch_faults
from cil_runtime.simulators.protocol import OffersNoOp, OffersWrongChoices, Outcome, Simulator
from cil_runtime.simulators.registry import create_simulator, load_simulator, resolve_tasks
from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.spaces import Action, Actions, ActionSpec, Observation

# Decisions played after each restore: a forgotten velocity or timer takes a few to show.
_HORIZON = 4
# Mostly following the expert reaches contact and success; straying reaches the rest.
_EXPERT_SHARE = 0.75
_LINE_WIDTH = 200

_Values = dict[str, Any]


@dataclass(frozen=True)
class TaskCheck:
    """How many snapshots of a task were restored, or the first problem found."""

    task: str
    snapshots: int = 0
    problem: str | None = None
    traceback: str | None = None
    """Where the simulator raised, if that is the problem."""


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

    def __init__(self, problem: str, traceback: str | None = None) -> None:
        # Both go to the base class so that the fault survives the trip from another process.
        super().__init__(problem, traceback)
        self.problem = problem
        self.traceback = traceback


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
    for place, task in enumerate(resolved):
        try:
            recordings = _check_here(name, options, task, scenes, frames)
            _check_after(name, options, resolved[place - 1], recordings[0])
            with _during("in a fresh process"), ProcessPoolExecutor(1, spawn) as fresh:
                fresh.submit(_check_restores_alone, name, options, recordings).result()
        except _Fault as fault:
            yield TaskCheck(task, problem=fault.problem, traceback=fault.traceback)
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
    with _during("in a batch"):
        rows = [(r.seed, each.state, each.action) for r in recordings for each in r.decisions]
        of_rows, states, actions = zip(*rows, strict=True)
        faults = batch_faults(simulator, task, of_rows, list(states), Actions.of(actions))
        _require(islice(faults, 1))
    return recordings


def _check_after(name: str, options: Mapping[str, Any], other: str, alone: _Recording) -> None:
    """A worker plays all of a dataset's tasks on one instance, starting with any of them."""
    tasks, frames = [other, alone.task], len(alone.decisions)
    if other == alone.task or not _can_share(name, options, tasks):
        return
    with _during(f"state leaks from the task {other}"):
        # Recorded again, since a simulator built for two tasks may have another schema.
        first = _record(create_simulator(name, options, tasks), alone.task, alone.seed, frames)
        simulator = create_simulator(name, options, tasks)
        _play_blindly(simulator, other, frames)
        _reset(simulator, first)
        _replay(simulator, first.decisions, "after the same reset and actions")


def _can_share(name: str, options: Mapping[str, Any], tasks: Sequence[str]) -> bool:
    try:
        resolve_tasks(name, options, tasks)
    except CilError:
        return False
    return True


def _play_blindly(simulator: Simulator, task: str, frames: int) -> None:
    # What goes wrong here is that task's own fault, and is reported under its name.
    with suppress(Exception):
        _record(simulator, task, scene_seed("train", 0, task, 0), frames)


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
    watch = contract.ArrayWatch()
    observation = simulator.reset(task, seed)
    _require(contract.observation_faults(observation, simulator.schema), "reset(): ")
    watch.note("an observation that reset() had returned", observation)
    recording = _Recording(task, seed, _observed(simulator, observation), [])
    steps = 0
    for _ in range(frames):
        state = simulator.snapshot()
        if not isinstance(state, bytes):
            raise _Fault(f"snapshot() returned a {type(state).__name__}, not bytes")
        expert = _check_proposals(simulator, state, watch)
        follow = rng.random() < _EXPERT_SHARE
        action = expert if expert and follow else random_action(simulator.action_spec, rng)
        if steps and steps + simulator.action_spec.durations[action.duration] > simulator.max_steps:
            break
        advice = _advice(expert)
        watch.note("an action that step() was given", action)
        outcome = simulator.step(action)
        _check_outcome(simulator, outcome)
        watch.note("an observation that step() had returned", outcome.observation)
        _require(watch.faults())
        steps += outcome.steps
        recording.decisions.append(_Decision(state, action, _values(simulator, advice, outcome)))
        if (
            outcome.success
            or outcome.terminated
            or outcome.truncated
            or steps >= simulator.max_steps
        ):
            break
    simulator.restore(recording.decisions[0].state)
    _require(watch.faults(), "restore(): ")
    simulator.reset(task, seed ^ 1)
    _require(watch.faults(), "reset(): ")
    return recording


def _check_proposals(
    simulator: Simulator, state: bytes, watch: contract.ArrayWatch
) -> Action | None:
    """Ask twice for each, which must change nothing. Returns the expert's action."""
    sources: dict[str, Callable[[], Sequence[Action | None]]] = {
        "expert()": lambda: [simulator.expert()]
    }
    if isinstance(simulator, OffersNoOp):
        sources["no_op()"] = lambda: [simulator.no_op()]
    if isinstance(simulator, OffersWrongChoices):
        sources["wrong_choices()"] = simulator.wrong_choices
    for name, ask in sources.items():
        actions = list(ask())
        for action in actions:
            if action is None and name == "expert()":
                continue
            _require(contract.action_faults(action, simulator.action_spec), f"{name}: ")
            watch.note(f"an action that {name} had returned", cast(Action, action))
        answer = list(map(_advice, actions))
        if simulator.snapshot() != state or list(map(_advice, ask())) != answer:
            raise _Fault(f"{name} changed the simulator's state, which only step() may advance")
    _require(watch.faults())
    return simulator.expert()


def _check_outcome(simulator: Simulator, outcome: Outcome) -> None:
    _require(contract.outcome_faults(outcome, simulator), "step(): ")
    ceiling = simulator.success_reward
    if ceiling is not None and outcome.reward > ceiling:
        raise _Fault(f"step(): the reward {outcome.reward} is above success_reward, {ceiling}")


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
        expert = _advice(simulator.expert())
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


def _advice(action: Action | None) -> object:
    return action and (action.kind, action.duration, action.coordinates.tolist())


def _values(simulator: Simulator, advice: object, outcome: Outcome) -> _Values:
    """Everything that a dataset keeps of one decision, under names that a message can use."""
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
        raise _Fault(f"{context}: {fault.problem}", fault.traceback) from None
    except Exception as error:
        if isinstance(error, CilError) and error.reason is not Reason.SIMULATOR_FAILED:
            raise
        summary = f"{type(error).__name__}: {error}".splitlines()[0][:_LINE_WIDTH]
        raise _Fault(f"{context}: it raised {summary}", _own_traceback(error)) from error


def _own_traceback(error: Exception) -> str:
    """Without the checker's frames. Native bindings quote whole arrays, so a message is cut."""
    account = traceback.TracebackException.from_exception(error)
    ours = ("check_batch.py", "batch.py", "core.py")
    checker = {
        __file__,
        contextlib.__file__,
        *(str(Path(__file__).with_name(name)) for name in ours),
    }
    account.stack[:] = [frame for frame in account.stack if frame.filename not in checker]
    parts = ["".join(part.splitlines(keepends=True)[:8]) for part in account.format()]
    return "".join(f"{line[:_LINE_WIDTH]}\n" for part in parts for line in part.splitlines())
