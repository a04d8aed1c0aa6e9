"""A scene in memory, as arrays over `T` frames and `K` candidates."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from cil_runtime.spaces import Actions, Observations
from cil_runtime.spaces.arrays import Columns


class CandidateType(IntEnum):
    """Where a candidate action came from. Shards store the lower-case name."""

    EXPERT = 0
    NEAR_MISS = 1
    WRONG_CHOICE = 2
    RANDOM = 3
    NO_OP = 4
    POLICY = 5
    PREVIOUS = 6


@dataclass(frozen=True)
class Branches(Columns):
    """What came of candidates: `[T, K]` in a scene, `[K]` for one group.

    `reward`, the endings and the next observation belong to the candidate's own decision; `score`
    and `success` include its continuation. None stands for a signal that the simulator lacks.
    """

    reward: NDArray[np.float64]
    score: NDArray[np.float64]
    success: NDArray[np.bool_] | None
    terminated: NDArray[np.bool_]
    next_observation: Observations
    next_expert: Actions | None
    truncated: NDArray[np.bool_] | None = None
    """By the time limit, or by the environment. Formats before 3 count it as `terminated`."""
    diverged: NDArray[np.bool_] | None = None
    """The physics failed. Formats before 3 count it as `terminated`."""

    @property
    def ended(self) -> NDArray[np.bool_]:
        """Whether nothing follows the outcome, for whichever reason."""
        if self.truncated is None or self.diverged is None:
            return self.terminated
        return self.terminated | self.truncated | self.diverged

    @property
    def rank(self) -> NDArray[np.int64]:
        """How many candidates of the group scored higher, so ties share a rank."""
        higher = self.score[..., None, :] > self.score[..., :, None]
        return np.asarray(higher.sum(axis=-1), dtype=np.int64)

    @property
    def regret(self) -> NDArray[np.float64]:
        return np.asarray(self.score.max(axis=-1, keepdims=True) - self.score)


@dataclass(frozen=True)
class Pictures:
    """Each camera's PNG files `[T, 1 + P]`: of the frame, then of the outcomes of `candidates`."""

    candidates: tuple[int, ...]
    files: Mapping[str, NDArray[np.object_]]

    @property
    def count(self) -> int:
        return sum(files.size for files in self.files.values())

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(len(file) for files in self.files.values() for file in files.ravel().tolist())


@dataclass(frozen=True)
class Scene:
    """One episode: its trunk `[T]`, and the group of candidates tried at each frame `[T, K]`."""

    task: str
    index: int
    seed: int
    trunk_noise: float
    simulator_steps: int
    states: tuple[bytes, ...]
    observation: Observations
    trunk_action: Actions
    candidate_type: NDArray[np.int8]
    is_oracle: NDArray[np.bool_]
    action: Actions
    branches: Branches
    discount: float | None = None
    """The recipe's, which says what the scores are."""
    pictures: Pictures | None = None
    """Loaded only on request. No digest covers them, since GL drivers differ."""
    recorded: bool = False
    """It is a demonstration: it has no snapshots, and its scores say nothing of what is to come."""

    @property
    def is_search(self) -> bool:
        """Whether its scores are whole returns, and no expert chose its oracles."""
        return self.discount is not None and self.branches.next_expert is None

    @property
    def has_failure(self) -> bool:
        """Whether a candidate ended the episode without success."""
        ended, success = self.branches.terminated, self.branches.success
        return bool((ended if success is None else ended & ~success).any())

    @property
    def frames(self) -> int:
        return len(self.states)
