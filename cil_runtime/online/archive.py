"""States that lie far apart, for lanes to go back to, after Go-Explore (Ecoffet et al., 2021)."""

import numpy as np
from numpy.random import Generator

from cil_runtime.online.experience import Starts, inputs_of
from cil_runtime.online.networks import dots
from cil_runtime.online.scaling import Scaling

_MOST_STATES = 512


def with_states(
    archive: Starts, found: Starts, scaling: Scaling, bodies: Scaling, iteration: int
) -> Starts:
    """The loneliest of both, loneliest first. Of two close states, that with less time left goes.

    It starts small, so that the first far states are a large share of it.
    """
    both = Starts.join([archive, found])
    both = both[np.argsort(-both.left, kind="stable")]
    points = scaling.apply(inputs_of(both.seen, bodies))
    halves = dots(points, points) / 2
    distances = halves - points @ points.T + halves[:, None]
    rivals = np.tri(len(points), k=-1, dtype=bool) & (both.task[:, None] == both.task)
    loneliness = distances.min(1, where=rivals, initial=np.inf)
    # Each task's first state has no rival, and stays.
    room = min(64 + 8 * iteration, _MOST_STATES) + np.isinf(loneliness).sum()
    return both[np.argsort(-loneliness, kind="stable")[:room]]


def pick(archive: Starts, tasks: np.ndarray, rng: Generator, *, bias: float = 1) -> Starts:
    """A state of each of `tasks`. A `bias` above 1 favours the lonely ones."""
    rows = [np.flatnonzero(archive.task == task) for task in tasks]
    return archive[[own[int(len(own) * rng.random() ** bias)] for own in rows]]
