"""Decides which rows of a group reach the loss, and how much the actor imitates each."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from cil_runtime.datasets.scene import CandidateType
from cil_runtime.formats.recipes import SelectionRecipe, TrainingRecipe
from cil_runtime.selection import select_rows

# The oracle's votes for each other row. Where scores are level, it has 3/8 of the weight.
_ORACLE_VOTES = 0.6
# Scores that deviate by less than this differ only by rounding.
_TIED = 1e-6


class Weighting(NamedTuple):
    """`kept [F, K]`, the actor's `weight [F, K]`, and the selection's counters."""

    kept: NDArray[np.bool_]
    weight: NDArray[np.float64]
    counters: dict[str, float]


def quotas(settings: SelectionRecipe, k: int) -> tuple[int, int]:
    """The `(positive, negative)` quotas for groups of `k`, cut down to what such a group has.

    Unset, they keep three quarters of the rows: mostly positives, since those carry the weight.
    """
    others = k - 1
    kept = max(3 * k // 4 - 1, 1)
    negative = kept // 4 if settings.negative is None else settings.negative
    positive = max(kept - negative, 0) if settings.positive is None else settings.positive
    positive = min(positive, others)
    return positive, min(negative, others - positive)


def weigh_rows(
    score_FK: NDArray[np.float64],
    oracle_FK: NDArray[np.bool_],
    type_FK: NDArray[np.int8],
    recipe: TrainingRecipe,
) -> Weighting:
    """Select from `F` whole groups of `K`."""
    if recipe.objective == "cloning":
        return Weighting(np.ones_like(oracle_FK), oracle_FK.astype(np.float64), {})
    k = score_FK.shape[1]
    # Measured from the oracle, so that a tie is exactly zero however the mean rounds.
    gain_FK = score_FK - score_FK[oracle_FK][:, None]
    advantage_FK = gain_FK - gain_FK.sum(1, keepdims=True) / (k - 1)
    if recipe.selection.enabled:
        kept_FK, counters = _select(advantage_FK, oracle_FK, recipe.selection)
    else:
        kept_FK, counters = np.ones_like(oracle_FK), _count_all(advantage_FK, oracle_FK)
    # A uniform draw that happens to score well says little about the actions around it.
    imitated_FK = kept_FK & (type_FK != CandidateType.RANDOM)
    weight_FK = _imitation_weights(gain_FK, oracle_FK, imitated_FK)
    return Weighting(kept_FK, weight_FK, counters)


def _select(
    advantage_FK: NDArray[np.float64], oracle_FK: NDArray[np.bool_], settings: SelectionRecipe
) -> tuple[NDArray[np.bool_], dict[str, float]]:
    frames, k = oracle_FK.shape
    positive, negative = quotas(settings, k)
    selection = select_rows(
        torch.from_numpy(advantage_FK.ravel()),
        torch.arange(frames).repeat_interleave(k),
        torch.from_numpy(oracle_FK.ravel()),
        positive=positive,
        negative=negative,
    )
    kept_FK = np.zeros_like(oracle_FK)
    kept_FK.flat[selection.rows.numpy()] = True
    return kept_FK, selection.counters


def _count_all(advantage_FK: NDArray[np.float64], oracle_FK: NDArray[np.bool_]) -> dict[str, float]:
    """The counters of keeping every row, which has no quotas and so no fallbacks."""
    signs = np.sign(advantage_FK[~oracle_FK]).astype(np.int64)
    negative, zero, positive = np.bincount(signs + 1, minlength=3).tolist()
    return {
        "groups": len(oracle_FK),
        "oracle": len(oracle_FK),
        "kept": oracle_FK.size,
        "dropped": 0,
        "positive": positive,
        "negative": negative,
        "zero": zero,
        "mean_abs_advantage_kept": float(np.abs(advantage_FK).mean()),
        "mean_abs_advantage_dropped": 0,
    }


def _imitation_weights(
    gain_FK: NDArray[np.float64], oracle_FK: NDArray[np.bool_], imitated_FK: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """A softmax of the scores in units of the group's deviation, which leans toward the oracle.

    In those units every group has clear winners, even where luck picked them. An oracle that
    counted as one row would be outvoted by that noise, and a good teacher's precision lost.
    """
    deviation_F1 = gain_FK.std(1, keepdims=True)
    imitated_FK = oracle_FK | (imitated_FK & (deviation_F1 > _TIED))
    rivals_F1 = imitated_FK.sum(1, keepdims=True) - 1
    votes_FK = np.where(oracle_FK, np.maximum(_ORACLE_VOTES * rivals_F1, 1), imitated_FK)
    weight_FK = votes_FK * np.exp(gain_FK / np.maximum(deviation_F1, _TIED))
    return np.asarray(weight_FK / weight_FK.sum(1, keepdims=True))


def add_counters(first: dict[str, float], second: dict[str, float]) -> dict[str, float]:
    """The counters of two selections taken together."""
    if not first:
        return second
    total = {name: first[name] + second[name] for name in first}
    for rows in ("kept", "dropped"):
        mean = f"mean_abs_advantage_{rows}"
        both = first[mean] * first[rows] + second[mean] * second[rows]
        total[mean] = both / max(total[rows], 1)
    return total
