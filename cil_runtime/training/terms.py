"""The terms of a network's loss as plain numbers, which add up over ranks and steps."""

from collections.abc import Iterator, Mapping

import torch

from cil_runtime.model import SumAndCount


def term_totals(terms: Mapping[str, SumAndCount]) -> dict[str, float]:
    """In one order on every rank, and with one wait for the device."""
    names = sorted(terms)
    sums = torch.stack([terms[name].sum.detach() for name in names]).tolist()
    totals = {}
    for name, total in zip(names, sums, strict=True):
        totals[f"sum.{name}"], totals[f"count.{name}"] = total, float(terms[name].count)
        totals[f"weighted.{name}"] = total * terms[name].weight
    return totals


def term_means(totals: Mapping[str, float], of: str = "sum") -> Iterator[tuple[str, float]]:
    """The mean of each term that counted anything."""
    for key, count in totals.items():
        if count and key.startswith("count."):
            name = key.removeprefix("count.")
            yield name, totals[f"{of}.{name}"] / count


def mean_loss(totals: Mapping[str, float]) -> float:
    return sum(mean for _, mean in term_means(totals, "weighted"))
