"""From an environment's own observations to cil's features, cameras and instruction."""

import math
import re
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators.protocol import NO_BODIES
from cil_runtime.spaces import Observation, ObservationSchema

_MAX_FEATURES = 10_000
_WORD_BUCKETS = 64
_SMALLEST_PICTURE = 32
_THUMBNAIL = 16
# A value this many times its own range keeps under 8 of float32's 24 bits for its changes.
_FAR = 2**16
_OFFSET = re.compile(r"\.less\((.+)\)$")


class Leaf(NamedTuple):
    """A simple space within a composite one."""

    path: tuple[Any, ...]
    space: Any

    def within(self, value: Any) -> Any:
        for key in self.path:
            value = value[key]
        return value


def leaves_of(space: Any, path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys: Any = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
        for key in keys:
            yield from leaves_of(space[key], (*path, key))
    else:
        yield Leaf(path, space)


class ObservationTranslator:
    """Flattens as Gymnasium does, and adds the way to the goal where there is one.

    Text becomes counts of its words. Pictures that are too many numbers become thumbnails.
    """

    def __init__(self, name: str, space: Any) -> None:
        self._space, self._is_box = space, isinstance(space, spaces.Box)
        self.leaves = leaves = list(leaves_of(space))
        self._texts = [each for each in leaves if _is_text(each.space)]
        self.cameras = {
            "_".join(map(str, each.path)) or "observation": each
            for each in leaves
            if _frames(each.space)
        }
        self.sizes = sizes = [_size(each.space) for each in leaves]
        shrunk = self.cameras.values() if sum(sizes) > _MAX_FEATURES else ()
        self._spans = [
            (slice(*span), _frames(each.space) if each in shrunk else None)
            for each, span in zip(leaves, pairwise(np.cumsum([0, *sizes]).tolist()), strict=True)
        ]
        self._shrinks, self.width = bool(shrunk), sum(sizes)
        self.keys = [
            each.path[0] if isinstance(space, spaces.Dict) else "observation" for each in leaves
        ]
        self.parts = dict.fromkeys(self.keys, 0)
        widths = self.parts.copy()
        for key, size, (_, frames) in zip(self.keys, sizes, self._spans, strict=True):
            self.parts[key] += size
            widths[key] += frames[0] * _THUMBNAIL**2 * frames[3] if frames else size
        if sum(widths.values()) > _MAX_FEATURES:
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"{name} observes {space}, but cil needs a state of a fixed size, with at most "
                f"{_MAX_FEATURES:,} numbers beside its pictures",
            )
        # The names carry the environment's, since Walker2d and HalfCheetah have equal shapes.
        prefix = f"{name}.{{}}".format if isinstance(space, spaces.Dict) else lambda key: name
        self.names, self._features = (
            [f"{prefix(key)}[{index}]" for key, size in each.items() for index in range(size)]
            for each in (self.parts, widths)
        )
        ends = dict(zip(widths, np.cumsum(list(widths.values())).tolist(), strict=True))
        desired, achieved = (
            range(ends[key] - widths[key], ends[key]) if key in ends else ()
            for key in ("desired_goal", "achieved_goal")
        )
        self._goals = np.array([desired, achieved] if len(desired) == len(achieved) else [(), ()])
        self._ways = [f"{name}.to_goal[{index}]" for index in range(self._goals.shape[1])]
        count = len(self._features)
        self.goal_columns = np.vstack([self._goals, range(count, count + len(self._ways))])
        self.offsets = np.zeros(count)
        """What is taken from each feature before it is rounded to float32."""
        self._shifts = False

    @property
    def schema(self) -> ObservationSchema:
        named = zip(self._features, self.offsets.tolist(), strict=True)
        names = [f"{name}.less({offset!r})" if offset else name for name, offset in named]
        return ObservationSchema(features=(*names, *self._ways))

    def adopt(self, schema: ObservationSchema) -> None:
        """Take the offsets that a policy was trained with."""
        found = map(_OFFSET.search, schema.features[: len(self.offsets)])
        offsets = np.array([float(each[1]) if each else 0.0 for each in found])
        if offsets.shape == self.offsets.shape:
            self.offsets, self._shifts = offsets, bool(offsets.any())

    def centre(self, flat: Sequence[NDArray[np.float64]]) -> None:
        """Give an offset to each feature that float32 would blur, judging by these observations."""
        seen = self.features_of(np, np.array(flat))[:, : len(self.offsets)]
        first, span = seen[0], np.ptp(seen, axis=0)
        rounded = (seen.astype(np.float32) != seen).any(0)
        blurred = (np.abs(first) > _FAR * np.maximum(span, 1)) & rounded
        self.offsets, self._shifts = np.where(blurred, first.round(), 0.0), bool(blurred.any())

    def flatten(self, native: Any) -> NDArray[np.float64]:
        """A copy, since an environment may reuse its arrays."""
        if self._is_box:
            return np.array(native, np.float64).ravel()
        parts = [_flat(each.space, each.within(native)) for each in self.leaves]
        return np.concatenate(parts, dtype=np.float64)

    def unflatten(self, flat: NDArray[Any]) -> Any:
        return spaces.unflatten(self._space, flat.copy())

    def native_of(self, features: NDArray[np.float32]) -> Any:
        if self._texts or self._shrinks:
            message = "an observation with text or large pictures can't be rebuilt from features"
            raise CilError(Reason.INVALID_SETTINGS, message)
        return self.unflatten(features[: self.width] + self.offsets)

    def unbatched(self, native: Any) -> list[Any] | None:
        """The observations in a vector environment's batch, or None if this is only one."""
        first = self.leaves[0]
        if np.ndim(value := first.within(native)) <= len(first.space.shape or ()):
            return None
        return list(iterate(batch_space(self._space, len(value)), native))

    def observation(self, flat: NDArray[np.float64]) -> Observation:
        return Observation(self.features_of(np, flat[None])[0].astype(np.float32), NO_BODIES)

    def features_of(self, library: Any, flat: Any) -> Any:
        """For many rows, in operations that `torch` has too."""
        if self._shrinks:
            parts = [_thumbnails(flat[:, at], *f) if f else flat[:, at] for at, f in self._spans]
            flat = library.concatenate(parts, 1)
        if self._shifts:
            flat = flat - library.asarray(self.offsets.tolist(), dtype=library.float64)
        if not self._goals.size:
            return flat
        desired, achieved = (flat[:, each[0] : each[-1] + 1] for each in self._goals.tolist())
        return library.concatenate([flat, desired - achieved], 1)

    def pictures(self, native: Any) -> tuple[NDArray[np.uint8], ...]:
        """Each camera's, as `[H, W, 3]` or `[H, W]`. Of a stack of frames, the newest."""
        found = []
        for each in self.cameras.values():
            frames = np.array(each.within(native), np.uint8).reshape(_frames(each.space) or ())
            planar = frames.shape[::3] == (3, 1)
            picture = frames[..., 0].transpose(1, 2, 0) if planar else frames[-1]
            found.append(picture[..., :3] if picture.shape[2] >= 3 else picture[..., 0])
        return tuple(found)

    def sentence(self, native: Any) -> str:
        return " ".join(str(each.within(native)) for each in self._texts)


def _is_text(space: Any) -> bool:
    return space.dtype is not None and np.dtype(space.dtype).kind == "U"


def _size(space: Any) -> int:
    if _is_text(space):
        return _WORD_BUCKETS
    with_size = type(space).is_np_flattenable is not spaces.Space.is_np_flattenable
    return spaces.flatdim(space) if with_size and space.is_np_flattenable else _MAX_FEATURES + 1


def _flat(space: Any, value: Any) -> Any:
    if type(space) is spaces.Box:
        return np.asarray(value, space.dtype).ravel()
    return _word_counts(str(value)) if _is_text(space) else spaces.flatten(space, value)


@lru_cache(1024)
def _word_counts(text: str) -> NDArray[np.int64]:
    """Feature hashing (Weinberger et al., 2009) of its words, and of each with the one before."""
    words = re.findall(r"\w+", text.lower())
    terms = [*words, *map(" ".join, pairwise(words))]
    buckets = np.array([zlib.crc32(each.encode()) % _WORD_BUCKETS for each in terms], np.int64)
    return np.bincount(buckets, minlength=_WORD_BUCKETS)


def _frames(space: Any) -> tuple[int, int, int, int] | None:
    """A space of pictures as frames, height, width and channels. None for any other space."""
    shape = space.shape if isinstance(space, spaces.Box) and space.dtype == np.uint8 else ()
    for axis, sides in enumerate(pairwise(shape)):
        if min(sides) >= _SMALLEST_PICTURE:
            return math.prod(shape[:axis]), *sides, math.prod(shape[axis + 2 :])
    return None


def _thumbnails(flat: Any, frames: int, height: int, width: int, channels: int) -> Any:
    """The mean of each cell of a grid, which leaves out any margin that doesn't fill a cell."""
    count, side = flat.shape[0], _THUMBNAIL
    (tall, top), (wide, left) = ((each // side, each % side // 2) for each in (height, width))
    pictures = flat.reshape(count, frames, height, width, channels)
    inner = pictures[:, :, top : top + side * tall, left : left + side * wide]
    cells = inner.reshape(count, frames, side, tall, side, wide, channels)
    return cells.mean(3).mean(4).reshape(count, frames * side * side * channels)
