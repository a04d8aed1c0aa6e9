"""The toy simulator: its motion, observations, reward and expert."""

import bisect
import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators.batch import LoopedBatch
from cil_runtime.simulators.options import parse_options, without_defaults
from cil_runtime.simulators.protocol import Outcome
from cil_runtime.simulators.toy.layout import draw_pieces
from cil_runtime.simulators.toy.picture import draw_table
from cil_runtime.simulators.toy.tasks import BUILT_IN_TASKS, ToyOptions
from cil_runtime.spaces import Action, ActionKind, ActionSpec, Observation, ObservationSchema

WAIT, PUSH, PICK_AND_PLACE = range(3)
DURATIONS = (1, 2, 4)

_KIND_FOR = {"puck": PUSH, "peg": PICK_AND_PLACE}
_SPEED = {PUSH: 0.15, PICK_AND_PLACE: 0.5}
_PUSH_RANGE = _SPEED[PUSH] * DURATIONS[-1]
_REACH = 0.4
_DIAGONAL = 8**0.5
_STEP_COST = 0.005

_FEATURES = ("hand_x", "hand_y", "delay_left", "goal_shown")
_BODY_FEATURES = ("x", "y", "is_puck", "is_peg")
_GOAL_FEATURES = (
    "goal_x",
    "goal_y",
    "to_goal_x",
    "to_goal_y",
    "goal_distance",
    "is_pending",
    "is_nearest_pending",
)
_NO_GOAL = (0.0,) * len(_GOAL_FEATURES)


class Toy:
    """Pucks slide and pegs lift. Objects don't collide, and one that reaches its goal stays."""

    version = "1"
    action_spec = ActionSpec(
        kinds=(
            ActionKind(name="wait"),
            ActionKind(name="push", coordinates=("x", "y", "by_x", "by_y")),
            ActionKind(name="pick-and-place", coordinates=("x", "y", "to_x", "to_y")),
        ),
        durations=DURATIONS,
    )
    success_reward: float | None = 1.1
    proprioception = ("hand_x", "hand_y")

    def __init__(self, options: Mapping[str, Any]) -> None:
        settings = parse_options(ToyOptions, options)
        self._tasks = BUILT_IN_TASKS | settings.tasks
        self.max_steps = settings.max_steps
        self.schema = ObservationSchema(
            features=_FEATURES,
            body_features=_BODY_FEATURES + _GOAL_FEATURES,
            max_bodies=max(task.most_objects for task in self._tasks.values()),
        )

    @staticmethod
    def tasks(options: Mapping[str, Any]) -> Sequence[str]:
        return list(BUILT_IN_TASKS | parse_options(ToyOptions, options).tasks)

    @staticmethod
    def canonical_options(options: Mapping[str, Any]) -> Mapping[str, Any]:
        return without_defaults(ToyOptions, options)

    def reset(self, task: str, seed: int) -> Observation:
        self._task = self._tasks[task]
        self._pieces = draw_pieces(self._task, seed)
        self._goals = {i: p.goal for i, p in enumerate(self._pieces) if p.goal is not None}
        self._state_format = struct.Struct(f"<q{2 * (1 + len(self._pieces))}d")
        self._shapes = [(float(p.shape == "puck"), float(p.shape == "peg")) for p in self._pieces]
        self._clock = 0
        self._hand = 0j
        self._positions = [piece.start for piece in self._pieces]
        self._survey()
        return self._observe()

    def step(self, action: Action) -> Outcome:
        steps = DURATIONS[action.duration]
        if action.kind != WAIT and self._clock >= self._task.delay:
            self._move(action, steps)
            self._survey()
        self._clock += steps
        placed = len(self._goals) - len(self._pending)
        # Closing in on a goal earns half of an object's share, and arriving earns the rest.
        approach = sum([0.5 * (1 - abs(way) / _DIAGONAL) for way in self._pending.values()])
        reward = (placed + approach) / len(self._goals) - _STEP_COST * steps
        success = placed >= (self._task.success.at_least or len(self._goals))
        return Outcome(self._observe(), reward, success, False, steps)

    def snapshot(self) -> bytes:
        points = (self._hand, *self._positions)
        return self._state_format.pack(self._clock, *(v for p in points for v in (p.real, p.imag)))

    def restore(self, state: bytes) -> None:
        self._clock, *values = self._state_format.unpack(state)
        self._hand, *self._positions = map(complex, values[::2], values[1::2])
        self._survey()

    def expert(self) -> Action:
        """Wait out the delay, then take the pending object nearest the hand to its goal."""
        index = self._nearest
        delay_left = self._task.delay - self._clock
        if index is None or delay_left > 0:
            return _action(WAIT, delay_left)
        return self._bring(index, self._goals[index], _KIND_FOR[self._pieces[index].shape])

    def wrong_choices(self) -> Sequence[Action]:
        """The right object by the wrong means, and each other object to that object's goal."""
        right = self._nearest
        if right is None:
            return []
        choices = []
        for index, piece in enumerate(self._pieces):
            kind = _KIND_FOR[piece.shape]
            if index == right:
                kind = PICK_AND_PLACE if kind == PUSH else PUSH
            choices.append(self._bring(index, self._goals[right], kind))
        return choices

    def batch(self) -> LoopedBatch | None:
        """Scenes may be interleaved, since a reset is cheap. A subclass's may not be."""
        return LoopedBatch(self) if type(self) is Toy else None

    def instructions(self, task: str) -> Sequence[str]:
        return self._tasks[task].instructions

    def render(self, size: int) -> NDArray[np.uint8]:
        within = self._task.success.within
        return draw_table(size, self._pieces, self._positions, self._hand, within)

    def _move(self, action: Action, steps: int) -> None:
        x, y, u, v = action.coordinates.tolist()
        hand = self._hand = complex(x, y)
        index, least = None, math.inf
        for other, at in enumerate(self._positions):
            if abs(at - hand) < least and (other in self._pending or other not in self._goals):
                index, least = other, abs(at - hand)
        if index is None or least > _REACH:
            return
        if action.kind != _KIND_FOR[self._pieces[index].shape]:
            return
        start = self._positions[index]
        path = complex(u, v) * _PUSH_RANGE if action.kind == PUSH else complex(u, v) - start
        end = start + _shortened(path, _SPEED[action.kind] * steps)
        self._hand = self._positions[index] = complex(_clip(end.real), _clip(end.imag))

    def _bring(self, index: int, goal: complex, kind: int) -> Action:
        start = self._positions[index]
        aim = _shortened((goal - start) / _PUSH_RANGE, 1.0) if kind == PUSH else goal
        return _action(kind, abs(goal - start) / _SPEED[kind], start, aim)

    def _survey(self) -> None:
        """Find the way to its goal for each object that has yet to reach one, and the nearest."""
        within = self._task.success.within
        self._pending: dict[int, complex] = {}
        self._nearest: int | None = None
        least = math.inf
        for index, goal in self._goals.items():
            at = self._positions[index]
            if abs(goal - at) > within:
                self._pending[index] = goal - at
                if abs(at - self._hand) < least:
                    self._nearest, least = index, abs(at - self._hand)

    def _observe(self) -> Observation:
        shown = self._clock == 0 or self._task.goal_shown == "always"
        values: list[float] = []
        for index, at in enumerate(self._positions):
            values += (at.real, at.imag)
            values += self._shapes[index]
            if shown and index in self._pending:
                goal, way = self._goals[index], self._pending[index]
                nearest = float(index == self._nearest)
                values += (goal.real, goal.imag, way.real, way.imag, abs(way), 1.0, nearest)
            else:
                values += _NO_GOAL
        delay_left = max(self._task.delay - self._clock, 0) / DURATIONS[-1]
        return Observation(
            np.array((self._hand.real, self._hand.imag, delay_left, float(shown)), np.float32),
            np.fromiter(values, np.float32, len(values)).reshape(len(self._pieces), -1),
        )


def _action(kind: int, steps: float, at: complex = 0j, aim: complex = 0j) -> Action:
    """An action with the shortest duration that covers `steps`, or else the longest."""
    duration = bisect.bisect_left(DURATIONS, steps, hi=len(DURATIONS) - 1)
    return Action(kind, duration, np.array((at.real, at.imag, aim.real, aim.imag), np.float32))


def _shortened(path: complex, limit: float) -> complex:
    length = abs(path)
    return path if length <= limit else path * (limit / length)


def _clip(value: float) -> float:
    return -1.0 if value < -1.0 else 1.0 if value > 1.0 else value
