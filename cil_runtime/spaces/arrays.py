"""Many observations or actions, as arrays that share their leading dimensions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cil_runtime.spaces.schemas import ActionSpec, ObservationSchema
from cil_runtime.spaces.values import Action, Observation


class Columns:
    """A dataclass of arrays or tensors that are indexed, changed and joined together.

    For indexing and joining, a field may also be None, or `Columns` itself.
    """

    def map(self, change: Callable[[Any], Any]) -> Self:
        return type(self)(*map(change, vars(self).values()))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*[None if each is None else each[index] for each in vars(self).values()])

    def __setitem__(self, index: Any, rows: Self) -> None:
        for ours, theirs in zip(vars(self).values(), vars(rows).values(), strict=True):
            if ours is not None:
                ours[index] = theirs

    @classmethod
    def join(cls, parts: Sequence[Self], how: Callable[[Any], Any] = np.concatenate) -> Self:
        columns = zip(*[vars(part).values() for part in parts], strict=True)
        return cls(*(_joined(each, how) for each in columns))

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        return cls.join(parts, np.stack)


def _joined(parts: Sequence[Any], how: Callable[[Any], Any]) -> Any:
    if isinstance(parts[0], Columns):
        return parts[0].join(parts, how)
    return None if parts[0] is None else how(parts)


@dataclass(frozen=True)
class Observations(Columns):
    """`features [..., G]`, and `bodies [..., N, F]` padded with zeros where `mask [..., N]` is off.

    `N` is the schema's `max_bodies`, and the real bodies come first.
    """

    features: NDArray[np.float32]
    bodies: NDArray[np.float32]
    mask: NDArray[np.bool_]

    @classmethod
    def of(cls, observations: Sequence[Observation], schema: ObservationSchema) -> Self:
        """One row for each observation."""
        features = np.array([each.features for each in observations], np.float32)
        counts = np.array([len(each.bodies) for each in observations])
        mask = np.arange(schema.max_bodies) < counts[:, None]
        bodies = np.zeros((*mask.shape, len(schema.body_features)), np.float32)
        if counts.max() > schema.max_bodies:
            raise ValueError(f"an observation has more than {schema.max_bodies} bodies")
        if present := [each.bodies for each in observations if len(each.bodies)]:
            bodies[mask] = np.concatenate(present).reshape(counts.sum(), bodies.shape[-1])
        return cls(features.reshape(len(counts), len(schema.features)), bodies, mask)

    @classmethod
    def of_features(cls, features: NDArray[np.float32]) -> Self:
        """Rows with no bodies."""
        count = len(features)
        return cls(features, np.zeros((count, 0, 0), np.float32), np.zeros((count, 0), bool))

    def one(self, index: Any) -> Observation:
        return Observation(self.features[index], self.bodies[index][self.mask[index]])


@dataclass(frozen=True)
class Views(Observations):
    """Observations with each camera's pictures `[..., H, W, 3]`, and a sentence or None each."""

    images: Mapping[str, NDArray[np.uint8]]
    instructions: NDArray[np.object_]

    def __getitem__(self, index: Any) -> Self:
        images = {camera: pictures[index] for camera, pictures in self.images.items()}
        state = self.features[index], self.bodies[index], self.mask[index]
        return type(self)(*state, images, self.instructions[index])

    def one(self, index: Any) -> Observation:
        images = {camera: pictures[index] for camera, pictures in self.images.items()}
        return replace(super().one(index), images=images, instruction=self.instructions[index])


def used_coordinates(spec: ActionSpec) -> NDArray[np.bool_]:
    """`[kinds, C]`: which of an action's coordinates each kind uses."""
    counts = np.array([len(kind.coordinates) for kind in spec.kinds])
    return np.arange(spec.max_coordinates) < counts[:, None]


@dataclass(frozen=True)
class Actions(Columns):
    """`kind [...]`, `duration [...]` and `coordinates [..., C]`."""

    kind: NDArray[np.int64]
    duration: NDArray[np.int64]
    coordinates: NDArray[np.float32]

    @classmethod
    def of(cls, actions: Sequence[Action]) -> Self:
        """One row for each action."""
        return cls(
            np.array([action.kind for action in actions]),
            np.array([action.duration for action in actions]),
            np.array([action.coordinates for action in actions], np.float32),
        )

    def one(self, index: Any) -> Action:
        coordinates = self.coordinates[index].copy()
        return Action(int(self.kind[index]), int(self.duration[index]), coordinates)
