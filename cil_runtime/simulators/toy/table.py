"""The toy simulator: its motion, observations, reward and expert."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.spaces import ActionKind, ActionSpec, ObservationSchema
from cil_runtime.simulators.options import parse_options
from cil_runtime.simulators.protocol import Action, Observation, Outcome
from cil_runtime.simulators.toy.layout import draw_pieces
from cil_runtime.simulators.toy.picture import draw_table
from cil_runtime.simulators.toy.tasks import BUILT_IN_TASKS, ToyOptions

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

    def reset(self, task: str, seed: int) -> Observation:
        self._task = self._tasks[task]
        self._pieces = draw_pieces(self._task, seed)
        self._goals = {i: p.goal for i, p in enumerate(self._pieces) if p.goal is not None}
        self._state_format = struct.Struct(f"<q{2 * (1 + len(self._pieces))}d")
        self._clock = 0
        self._hand = 0j
        self._positions = [piece.start for piece in self._pieces]
        return self._observe(self._pending())

    def step(self, action: Action) -> Outcome:
        steps = DURATIONS[action.duration]
        if action.kind != WAIT and self._clock >= self._task.delay:
            self._move(action, steps)
        self._clock += steps
        pending = self._pending()
        placed = len(self._goals) - len(pending)
        # Closing in on a goal earns half of an object's share, and arriving earns the rest.
        approach = sum(0.5 * (1 - abs(offset) / _DIAGONAL) for offset in pending.values())
        return Outcome(
            self._observe(pending),
            reward=(placed + approach) / len(self._goals) - _STEP_COST * steps,
            success=placed >= (self._task.success.at_least or len(self._goals)),
            steps=steps,
        )

    def snapshot(self) -> bytes:
        points = (self._hand, *self._positions)
        return self._state_format.pack(self._clock, *(v for p in points for v in (p.real, p.imag)))

    def restore(self, state: bytes) -> None:
        self._clock, *values = self._state_format.unpack(state)
        self._hand, *self._positions = map(complex, values[::2], values[1::2])

    def expert(self) -> Action:
        """Wait out the delay, then take the pending object nearest the hand to its goal."""
        index = self._nearest_pending(self._pending())
        delay_left = self._task.delay - self._clock
        if index is None or delay_left > 0:
            return _action(WAIT, delay_left)
        return self._bring(index, self._goals[index], _KIND_FOR[self._pieces[index].shape])

    def wrong_choices(self) -> Sequence[Action]:
        """The right object by the wrong means, and each other object to that object's goal."""
        right = self._nearest_pending(self._pending())
        if right is None:
            return []
        choices = []
        for index, piece in enumerate(self._pieces):
            kind = _KIND_FOR[piece.shape]
            if index == right:
                kind = PICK_AND_PLACE if kind == PUSH else PUSH
            choices.append(self._bring(index, self._goals[right], kind))
        return choices

    def render(self, size: int) -> NDArray[np.uint8]:
        within = self._task.success.within
        return draw_table(size, self._pieces, self._positions, self._hand, within)

    def _move(self, action: Action, steps: int) -> None:
        x, y, u, v = action.coordinates.tolist()
        self._hand = complex(x, y)
        pending = self._pending()
        loose = [i for i in range(len(self._pieces)) if i in pending or i not in self._goals]
        index = min(loose, key=self._distance_to_hand, default=None)
        if index is None or self._distance_to_hand(index) > _REACH:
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

    def _pending(self) -> dict[int, complex]:
        """The way to its goal, for each object that has yet to reach one."""
        within = self._task.success.within
        return {
            index: offset
            for index, goal in self._goals.items()
            if abs(offset := goal - self._positions[index]) > within
        }

    def _nearest_pending(self, pending: Mapping[int, complex]) -> int | None:
        return min(pending, key=self._distance_to_hand, default=None)

    def _distance_to_hand(self, index: int) -> float:
        return abs(self._positions[index] - self._hand)

    def _observe(self, pending: Mapping[int, complex]) -> Observation:
        shown = self._clock == 0 or self._task.goal_shown == "always"
        nearest = self._nearest_pending(pending)
        values: list[float] = []
        for index, (piece, at) in enumerate(zip(self._pieces, self._positions, strict=True)):
            values += (at.real, at.imag, piece.shape == "puck", piece.shape == "peg")
            if shown and index in pending:
                goal, way = self._goals[index], pending[index]
                values += (
                    goal.real,
                    goal.imag,
                    way.real,
                    way.imag,
                    abs(way),
                    1,
                    index == nearest,
                )
            else:
                values += _NO_GOAL
        delay_left = max(self._task.delay - self._clock, 0) / DURATIONS[-1]
        return Observation(
            np.array((self._hand.real, self._hand.imag, delay_left, shown), np.float32),
            np.array(values, np.float32).reshape(len(self._pieces), -1),
        )


def _action(kind: int, steps: float, at: complex = 0j, aim: complex = 0j) -> Action:
    """An action with the shortest duration that covers `steps`, or else the longest."""
    duration = sum(steps > length for length in DURATIONS[:-1])
    return Action(kind, duration, np.array((at.real, at.imag, aim.real, aim.imag), np.float32))


def _shortened(path: complex, limit: float) -> complex:
    length = abs(path)
    return path if length <= limit else path * (limit / length)


def _clip(value: float) -> float:
    return min(max(value, -1.0), 1.0)
