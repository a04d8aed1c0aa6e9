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
# Scores that deviate by less than this share of all scores' deviation differ only by rounding.
_TIED = 1e-6

SELECTION_SUMS = (
    *("groups", "kept", "dropped", "positive", "negative", "zero"),
    *("cross_sign_fallback", "zero_fallback", "advantage_kept", "advantage_dropped"),
)


class Weighting(NamedTuple):
    """`kept [F, K]`, the actor's `weight [F, K]`, and each group's `SELECTION_SUMS`."""

    kept: NDArray[np.bool_]
    weight: NDArray[np.float64]
    sums: NDArray[np.float64]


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
    *,
    score_scale: float | NDArray[np.float64] = 1.0,
    favour_oracle: bool = True,
) -> Weighting:
    """Select from `F` whole groups of `K`. `score_scale` is one number, or `[F, 1]`."""
    frames, k = score_FK.shape
    kept_FK = np.ones_like(oracle_FK)
    if recipe.objective == "cloning":
        nothing = np.zeros((frames, len(SELECTION_SUMS)))
        return Weighting(kept_FK, oracle_FK.astype(np.float64), nothing)
    # Measured from the oracle, so that a tie is exactly zero however the mean rounds.
    gain_FK = score_FK - score_FK[oracle_FK][:, None]
    advantage_FK = gain_FK - gain_FK.sum(1, keepdims=True) / max(k - 1, 1)
    limits = quotas(recipe.selection, k) if recipe.selection.enabled and k > 1 else None
    if limits:
        kept_FK = _select(advantage_FK, oracle_FK, *limits)
    # A uniform draw that happens to score well says little about the actions around it.
    imitated_FK = kept_FK & (type_FK != CandidateType.RANDOM)
    weight_FK = _imitation_weights(
        gain_FK, oracle_FK, imitated_FK, _TIED * score_scale, _ORACLE_VOTES * favour_oracle
    )
    return Weighting(kept_FK, weight_FK, _sums(advantage_FK, oracle_FK, kept_FK, limits))


def _select(
    advantage_FK: NDArray[np.float64], oracle_FK: NDArray[np.bool_], positive: int, negative: int
) -> NDArray[np.bool_]:
    frames, k = oracle_FK.shape
    selection = select_rows(
        torch.from_numpy(advantage_FK.ravel()),
        torch.from_numpy(np.arange(frames).repeat(k)),
        torch.from_numpy(oracle_FK.ravel()),
        positive=positive,
        negative=negative,
    )
    kept_FK = np.zeros_like(oracle_FK)
    kept_FK.flat[selection.rows.numpy()] = True
    return kept_FK


def _sums(
    advantage_FK: NDArray[np.float64],
    oracle_FK: NDArray[np.bool_],
    kept_FK: NDArray[np.bool_],
    limits: tuple[int, int] | None,
) -> NDArray[np.float64]:
    """Keeping every row has no quotas, and so no fallbacks."""
    sign_FK, size_FK = np.sign(advantage_FK), np.abs(advantage_FK)
    kept = kept_FK.sum(1)
    positive, negative = (((sign_FK == sign) & kept_FK & ~oracle_FK).sum(1) for sign in (1, -1))
    zero = kept - 1 - positive - negative
    fallbacks = [0 * kept, 0 * kept]
    if limits:
        fallbacks = [(positive - limits[0]).clip(0) + (negative - limits[1]).clip(0), zero]
    rows = [np.ones(len(kept)), kept, kept_FK.shape[1] - kept, positive, negative, zero]
    advantages = [(size_FK * among).sum(1) for among in (kept_FK, ~kept_FK)]
    return np.column_stack([*rows, *fallbacks, *advantages])


def _imitation_weights(
    gain_FK: NDArray[np.float64],
    oracle_FK: NDArray[np.bool_],
    imitated_FK: NDArray[np.bool_],
    tied: float | NDArray[np.float64],
    oracle_votes: float,
) -> NDArray[np.float64]:
    """A softmax of the scores in units of the group's deviation, which leans toward the oracle.

    In those units every group has clear winners, even where luck picked them. An oracle that
    counted as one row would be outvoted by that noise, and a good teacher's precision lost.
    """
    deviation_F1 = gain_FK.std(1, keepdims=True)
    imitated_FK = oracle_FK | (imitated_FK & (deviation_F1 > tied))
    rivals_F1 = imitated_FK.sum(1, keepdims=True) - 1
    votes_FK = np.where(oracle_FK, np.maximum(oracle_votes * rivals_F1, 1), imitated_FK)
    weight_FK = votes_FK * np.exp(gain_FK / np.maximum(deviation_F1, tied))
    return np.asarray(weight_FK / weight_FK.sum(1, keepdims=True))
