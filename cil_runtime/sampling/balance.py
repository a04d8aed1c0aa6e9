"""Evens out the objectives within one scene, keeping time in order."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

Unit = Mapping[str, Sequence[int]]
"""One timestamp: sample indices by stream name. A stream may be absent or empty."""


def balance_units(units: Sequence[Unit], streams: Sequence[str], anchor: str) -> list[int]:
    """The sample indices that give every stream as many units as the rarest one has.

    The anchor takes its first units and the other streams keep pace with it. The result is in unit
    order, then `streams` order. It is empty if the scene lacks a stream.
    """
    return [index for _, samples in take_units(units, streams, anchor) for index in samples]


def take_units(
    units: Sequence[Unit], streams: Sequence[str], anchor: str
) -> Iterator[tuple[str, Sequence[int]]]:
    """What `balance_units` takes, as pairs of a stream and its samples in one unit."""
    check_streams(streams, anchor)
    present = [[name for name in streams if len(unit.get(name, ()))] for unit in units]
    remaining = Counter(name for names in present for name in names)
    target = min(remaining[name] for name in streams)
    taken = dict.fromkeys(streams, 0)
    for unit, names in zip(units, present, strict=True):
        pace = min(taken[anchor] + (anchor in names), target)
        for name in names:
            if taken[name] < pace or remaining[name] <= target - taken[name]:
                taken[name] += 1
                yield name, unit[name]
            remaining[name] -= 1


def check_streams(streams: Sequence[str], anchor: str) -> None:
    if anchor not in streams:
        raise ValueError(f"the anchor {anchor!r} is not one of the streams {list(streams)}")
    if len(set(streams)) < len(streams):
        raise ValueError(f"a stream is named twice in {list(streams)}")
