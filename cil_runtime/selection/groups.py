"""Lays ragged, interleaved groups out as matrices, so that they can be handled without a loop."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

GroupIds = Tensor | np.ndarray | Iterable[Hashable]


@dataclass(frozen=True)
class Groups:
    """Each row's group as a number `[N]`, and the user's id for each number, if that differs."""

    codes: Tensor
    names: list[Hashable] | None = None

    @classmethod
    def of(cls, ids: GroupIds, device: torch.device) -> "Groups":
        if isinstance(ids, Tensor):
            return cls(ids.to(device))
        numbers: dict[Hashable, int] = {}
        # A tensor hashes by identity, so `list(tensor)` would make each row a group of its own.
        plain = (each.item() if type(each) is Tensor else each for each in _listed(ids))
        codes = [numbers.setdefault(each, len(numbers)) for each in plain]
        return cls(torch.tensor(codes, dtype=torch.int64, device=device), list(numbers))

    def name_at(self, row: int) -> str:
        """How an error message refers to the group of `row`."""
        code = self.codes[row].item()
        return f"group {code if self.names is None else self.names[int(code)]!r}"

    def matrices(self) -> Iterator[Tensor]:
        """Row numbers `[G, K]`, ascending in each group: one matrix for each group size `K`.

        Padding to the largest group instead would let one outlier multiply the work.
        """
        if not len(self.codes):
            return
        codes, rows = self.codes, torch.arange(len(self.codes), device=self.codes.device)
        if (codes[1:] < codes[:-1]).any():
            codes, rows = codes.sort(stable=True)
        sizes = torch.unique_consecutive(codes, return_counts=True)[1]
        distinct = sizes.unique().tolist()
        if len(distinct) == 1:
            yield rows.view(-1, distinct[0])
            return
        size_of_row = sizes.repeat_interleave(sizes)
        for size in distinct:
            yield rows[size_of_row == size].view(-1, size)


def _listed(ids: np.ndarray | Iterable[Hashable]) -> Iterable[Hashable]:
    listed: Iterable[Hashable] = ids.tolist() if isinstance(ids, np.ndarray) else ids
    return listed
