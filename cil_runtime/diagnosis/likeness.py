"""Groups failures by how their last observations differ from the usual ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Groups are joined while their mean cosine is above this: an angle of 60 degrees.
_ALIKE = 0.5
_TRAITS = 3
# In standard deviations. Beyond the first, a feature is remarkable; the second caps its weight.
_UNUSUAL, _MOST = 1.0, 4.0


def group_failures(
    endings: NDArray[Any], usual: NDArray[Any], names: Sequence[str]
) -> list[tuple[list[int], list[dict[str, Any]]]]:
    """Average-linkage clustering. Each group's rows, the most typical first, and what marks it."""
    mean, deviation = usual.mean(0), usual.std(0)
    scores = ((endings - mean) / np.where(deviation > 1e-6, deviation, np.inf)).clip(-_MOST, _MOST)
    directions = scores / np.linalg.norm(scores, axis=1, keepdims=True).clip(1e-9)
    groups = [[row] for row in range(len(endings))]
    while len(groups) > 1:
        centres = np.array([directions[rows].mean(0) for rows in groups])
        cosines = np.triu(centres @ centres.T, 1)
        first, second = np.unravel_index(cosines.argmax(), cosines.shape)
        if cosines[first, second] < _ALIKE:
            break
        groups[first] += groups.pop(second)

    described = []
    for rows in sorted(groups, key=len, reverse=True):
        centre = directions[rows].mean(0)
        marked = np.abs(scores[rows].mean(0)) - scores[rows].std(0)
        traits = [
            {"feature": names[n], "value": endings[rows, n].mean().item(), "usual": mean[n].item()}
            for n in np.argsort(-marked, kind="stable")[:_TRAITS]
            if marked[n] > _UNUSUAL
        ]
        described.append((sorted(rows, key=lambda row: -directions[row] @ centre), traits))
    return described
