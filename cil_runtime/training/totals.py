"""What a step counted and the terms of its loss, as numbers that add up over ranks and steps."""

from collections.abc import Mapping

import torch

from cil_runtime.model import SumAndCount


class Totals(dict[str, float]):
    """A name that is missing stands for 0."""

    def __missing__(self, name: str) -> float:
        return 0.0

    def add(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self[name] += value

    def means(self, of: str = "sum") -> dict[str, float]:
        """The mean of each of the loss's terms that counted anything."""
        names = [key.removeprefix("count.") for key in self if key.startswith("count.")]
        return {n: self[f"{of}.{n}"] / self[f"count.{n}"] for n in names if self[f"count.{n}"]}

    @property
    def loss(self) -> float:
        return sum(self.means("weighted").values())


def term_totals(terms: Mapping[str, SumAndCount]) -> dict[str, float]:
    """In one order on every rank, and with one wait for the device."""
    names = sorted(terms)
    sums = torch.stack([terms[name].sum.detach() for name in names]).tolist()
    totals = {}
    for name, total in zip(names, sums, strict=True):
        totals[f"sum.{name}"], totals[f"count.{name}"] = total, float(terms[name].count)
        totals[f"weighted.{name}"] = total * terms[name].weight
    return totals
