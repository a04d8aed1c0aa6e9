"""Tests a simulator's promises: its declared shapes, seeded scenes and complete snapshots.

A scene is first played straight through, with no restore. Every later way of reaching the same
decisions must give the same bits.
"""

import contextlib
import multiprocessing
import time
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
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.check_batch import batch_faults
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.simulators.recording import (
    Decision,
    Fault,
    Recording,
    named_decision,
    named_observation,
    plain,
    require_same_decisions,
    require_same_restores,
    require_same_start,
)
from cil_runtime.simulators.registry import create_simulator, load_simulator, resolve_tasks
from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.spaces import Action, Actions, ActionSpec

# Decisions played after each restore: a forgotten velocity or timer takes a few to show.
_HORIZON = 4
# Mostly following the expert reaches contact and success; straying reaches the rest.
_EXPERT_SHARE = 0.75
_BRANCHES = 4
_LINE_WIDTH = 200


@dataclass(frozen=True)
class TaskCheck:
    """How many snapshots of a task were restored, or the first problem found."""

    task: str
    snapshots: int = 0
    problem: str | None = None
    traceback: str | None = None
    """Where the simulator raised, if that is the problem."""
    restoring: str = ""
    """How states are returned to, and what that costs."""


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
            recordings, restoring = _check_here(name, options, task, scenes, frames)
            _check_after(name, options, resolved[place - 1], recordings[0])
            with _during("in a fresh process"), ProcessPoolExecutor(1, spawn) as fresh:
                fresh.submit(_check_elsewhere, name, options, recordings).result()
        except Fault as fault:
            yield TaskCheck(task, 0, *fault.args)
        else:
            yield TaskCheck(task, sum(len(r.decisions) for r in recordings), restoring=restoring)


def _check_here(
    name: str, options: Mapping[str, Any], task: str, scenes: int, frames: int
) -> tuple[list[Recording], str]:
    with _during("on starting"):
        simulator = create_simulator(name, options, [task])
        _require(contract.declaration_faults(simulator))
    with _during("while playing"):
        seeds = [scene_seed("train", 0, task, index) for index in range(scenes)]
        recordings = [_record(simulator, task, seed, frames) for seed in seeds]
    for recording in recordings:
        _check_scene(simulator, recording, "the task and the seed don't determine the scene")
        with _during("the snapshot is incomplete"):
            require_same_restores(simulator, recording, _HORIZON)
    with _during("in a batch"):
        rows = [(r.seed, each.state, each.action) for r in recordings for each in r.decisions]
        of_rows, states, actions = zip(*rows, strict=True)
        faults = batch_faults(simulator, task, of_rows, list(states), Actions.of(actions))
        _require(islice(faults, 1))
        return recordings, _restoring(simulator, max(recordings, key=lambda r: len(r.decisions)))


def _restoring(simulator: Simulator, recording: Recording) -> str:
    """With the time of a branch from the last frame, which includes its decision."""
    batch, rng, times = open_batch(simulator), np.random.default_rng(0), []
    states = batch.restore(recording.task, [recording.seed], [recording.decisions[-1].state])
    batch.check_every = None
    for _ in range(3):
        actions = Actions.of([random_action(simulator.action_spec, rng) for _ in range(_BRANCHES)])
        began = time.perf_counter()
        batch.step(states[[0] * _BRANCHES], actions)
        times.append((time.perf_counter() - began) / _BRANCHES)
    way, frame = getattr(simulator, "restoring", "its own snapshots"), len(recording.decisions) - 1
    return f"restored by {way}. A branch from frame {frame} takes {1000 * min(times):.2g} ms"


def _check_scene(simulator: Simulator, recording: Recording, blame: str) -> None:
    with _during(blame):
        require_same_start(simulator, recording)
        require_same_decisions(simulator, recording.decisions, "after the same reset and actions")


def _check_after(name: str, options: Mapping[str, Any], other: str, alone: Recording) -> None:
    """A worker plays all of a dataset's tasks on one instance, starting with any of them."""
    tasks, frames = [other, alone.task], len(alone.decisions)
    try:
        if len(resolve_tasks(name, options, tasks)) == 1:
            return
    except CilError:
        # No dataset can hold both.
        return
    with _during("when built for two tasks"):
        # Recorded again, since such a simulator may have another schema.
        first = _record(create_simulator(name, options, tasks), alone.task, alone.seed, frames)
        simulator = create_simulator(name, options, tasks)
    # What goes wrong here is that task's own fault, and is reported under its name.
    with suppress(Exception):
        _record(simulator, other, scene_seed("train", 0, other, 0), frames)
    _check_scene(simulator, first, f"state leaks from the task {other}")


def _check_elsewhere(name: str, options: Mapping[str, Any], recordings: list[Recording]) -> None:
    """In this process nothing was played, so state that a snapshot only refers to is absent."""
    simulator = create_simulator(name, options, [recordings[0].task])
    for recording in reversed(recordings):
        with _during("the task and the seed don't determine the scene"):
            require_same_start(simulator, recording)
        with _during("the snapshot is incomplete"):
            require_same_restores(simulator, recording, _HORIZON)


def _record(simulator: Simulator, task: str, seed: int, frames: int) -> Recording:
    """Up to `frames` decisions, with no restore. What is returned is checked before it is read."""
    watch, spec, ceiling = contract.ArrayWatch(), simulator.action_spec, simulator.success_reward
    rng, left, seen = np.random.default_rng(seed), simulator.max_steps, simulator.reset(task, seed)
    _require(contract.observation_faults(seen, simulator.schema), "reset(): ")
    watch.note("an observation that reset() had returned", seen)
    recording = Recording(task, seed, named_observation(simulator, seen), [])
    for frame in range(frames):
        state, expert = simulator.snapshot(), _check_proposals(simulator, watch)
        action = expert if rng.random() < _EXPERT_SHARE and expert else random_action(spec, rng)
        watch.note("an action that step() was given", action)
        if frame and spec.durations[action.duration] > left:
            break
        advice, outcome = plain(expert), simulator.step(action)
        _require(contract.outcome_faults(outcome, simulator), "step(): ")
        if ceiling is not None and outcome.reward > ceiling:
            raise Fault(f"step(): the reward {outcome.reward} is above success_reward, {ceiling}")
        watch.note("an observation that step() had returned", outcome.observation)
        _require(watch.faults())
        values = named_decision(simulator, advice, outcome)
        recording.decisions.append(Decision(state, action, values))
        left -= outcome.steps
        if outcome.success or outcome.ended:
            break
    simulator.restore(recording.decisions[0].state)
    _require(watch.faults(), "restore(): ")
    simulator.reset(task, seed ^ 1)
    _require(watch.faults(), "reset(): ")
    return recording


def _check_proposals(simulator: Simulator, watch: contract.ArrayWatch) -> Action | None:
    """Ask twice for each, which must change nothing. Returns the expert's action."""
    state = simulator.snapshot()
    if not isinstance(state, bytes):
        raise Fault(f"snapshot() returned a {type(state).__name__}, not bytes")
    sources: dict[str, Callable[[], Sequence[Action | None]]] = {
        "expert()": lambda: [simulator.expert()]
    }
    if hasattr(simulator, "no_op"):
        sources["no_op()"] = lambda: [simulator.no_op()]
    if hasattr(simulator, "wrong_choices"):
        sources["wrong_choices()"] = simulator.wrong_choices
    for name, ask in sources.items():
        actions = list(ask())
        for action in actions:
            if action is None and name == "expert()":
                continue
            _require(contract.action_faults(action, simulator.action_spec), f"{name}: ")
            watch.note(f"an action that {name} had returned", cast(Action, action))
        answer = list(map(plain, actions))
        if simulator.snapshot() != state or list(map(plain, ask())) != answer:
            raise Fault(f"{name} changed the simulator's state, which only step() may advance")
    _require(watch.faults())
    return simulator.expert()


def random_action(spec: ActionSpec, rng: np.random.Generator) -> Action:
    """Uniform over kinds, durations and coordinates."""
    kind = int(rng.integers(len(spec.kinds)))
    coordinates = rng.uniform(-1, 1, spec.max_coordinates).astype(np.float32)
    coordinates[len(spec.kinds[kind].coordinates) :] = 0
    return Action(kind, int(rng.integers(len(spec.durations))), coordinates)


def _require(faults: Iterable[str], where: str = "") -> None:
    if message := "; ".join(faults):
        raise Fault(where + message)


@contextmanager
def _during(context: str) -> Iterator[None]:
    """Put `context` before a fault. What the simulator raises becomes one, with its traceback."""
    try:
        yield
    except Fault as fault:
        raise Fault(f"{context}: {fault.args[0]}", *fault.args[1:]) from None
    except Exception as error:
        if isinstance(error, CilError) and error.reason is not Reason.SIMULATOR_FAILED:
            raise
        summary = f"{type(error).__name__}: {error}".splitlines()[0][:_LINE_WIDTH]
        raise Fault(f"{context}: it raised {summary}", _own_traceback(error)) from error


def _own_traceback(error: Exception) -> str:
    """Without the checker's frames. Native bindings quote whole arrays, so a message is cut."""
    account = traceback.TracebackException.from_exception(error)
    ours = ("check.py", "check_batch.py", "recording.py", "batch.py", "core.py")
    checker = {contextlib.__file__, *(str(Path(__file__).with_name(name)) for name in ours)}
    account.stack[:] = [frame for frame in account.stack if frame.filename not in checker]
    parts = ["".join(part.splitlines(keepends=True)[:8]) for part in account.format()]
    return "".join(f"{line[:_LINE_WIDTH]}\n" for part in parts for line in part.splitlines())
