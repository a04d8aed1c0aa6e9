"""The centre and the scale of inputs, measured so that a sensor's rare spike doesn't move them."""

from dataclasses import dataclass

import numpy as np

from cil_runtime.online.networks import Rows
from cil_runtime.spaces.flat import MAX_DEVIATIONS

# This share of a column's values, at each end, is pulled in to the rest.
_TAIL = 0.03
# A column whose deviation is within this many roundings of its mean is a constant.
_ROUNDINGS = 2


@dataclass(frozen=True)
class Scaling:
    """The centre and the scale of each of the first columns. Any others come scaled already."""

    mean: Rows
    scale: Rows

    def apply(self, inputs: Rows) -> Rows:
        scaled = inputs.copy()
        own = scaled[..., : len(self.mean)]
        own -= self.mean
        own /= self.scale
        return np.asarray(scaled.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS, out=scaled))


def scaling_of(rows: Rows) -> Scaling:
    """A constant column has an infinite scale: nothing is known of it, so it is read as 0."""
    if not len(rows):
        return Scaling(
            np.zeros(rows.shape[1], np.float32), np.full(rows.shape[1], np.inf, np.float32)
        )
    ordered, tail = np.sort(rows, 0).astype(float), int(_TAIL * len(rows))
    low, high = ordered[tail], ordered[-1 - tail]
    # A flag that is rarely raised has nothing but a tail.
    pulled = np.where(low < high, ordered.clip(low, high), ordered)
    mean, deviation = pulled.mean(0), pulled.std(0)
    varies = deviation > _ROUNDINGS * np.finfo(np.float32).eps * np.abs(mean) + 1e-30
    return Scaling(mean.astype(np.float32), np.where(varies, deviation, np.inf).astype(np.float32))


def followed_by(old: Scaling, rows: Rows, rate: float) -> Scaling:
    """A running average, moved toward `rows`."""
    mean, scale = old.mean.astype(float), old.scale.astype(float)
    reach = MAX_DEVIATIONS * scale
    batch = scaling_of(rows[:, : len(mean)].clip(mean - reach, mean + reach))
    own = np.where(np.isfinite(batch.scale), batch.scale, 0).astype(float) ** 2
    shift = batch.mean - mean
    moved = np.sqrt((1 - rate) * (scale**2 + rate * shift**2) + rate * own)
    new = np.where(np.isfinite(scale), (mean + rate * shift, moved), (batch.mean, batch.scale))
    return Scaling(*new.astype(np.float32))
