"""One observation and one action, as they pass between a simulator and a policy."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Observation:
    """Global features `[G]` and a set of bodies `[N, F]`, with `N` up to the schema's maximum."""

    features: NDArray[np.float32]
    bodies: NDArray[np.float32]
    images: Mapping[str, NDArray[np.uint8]] | None = None
    """For a policy with cameras: each one's RGB picture `[H, W, 3]`. A simulator gives none."""
    instruction: str | None = None
    """For a policy that reads a sentence. Unset, the first wording of its task."""


@dataclass(frozen=True, slots=True)
class Action:
    """Indices into the spec's kinds and durations, and coordinates `[C]` in [-1, 1].

    `C` is the spec's `max_coordinates`; slots that the kind doesn't use are zero.
    """

    kind: int
    duration: int
    coordinates: NDArray[np.float32]
