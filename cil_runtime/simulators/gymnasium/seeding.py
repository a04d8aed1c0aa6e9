"""Ties every source of chance that an environment may use to its scene's seed."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numpy as np
from gymnasium.utils import seeding
from numpy.random import bit_generator
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from cil_runtime.simulators.objects import GENERATORS, Baseline


@contextmanager
def own_generators() -> Iterator[object]:
    """Scenes take over `np.random` and `random`. Afterwards both are the caller's again.

    It gives the state of `random`, which shows whether anything has drawn from that.
    """
    bits, state = get_bit_generator(), random.getstate()
    try:
        yield state
    finally:
        set_bit_generator(bits)
        random.setstate(state)


@contextmanager
def all_seeded(seed: int) -> Iterator[np.random.BitGenerator]:
    """Seed what `reset(seed=...)` misses: `np.random`, `random`, and generators made without one.

    OGBench's reset, for one, picks a goal with the first and samples a new space.
    """
    bits = np.random.PCG64(seed).jumped()
    source, entropy = np.random.Generator(bits), vars(bit_generator)
    make_generator, system_bits = seeding.np_random, entropy["randbits"]

    def make_seeded(seed: int | None = None) -> tuple[np.random.Generator, int]:
        return make_generator(int(source.integers(2**63)) if seed is None else seed)

    try:
        with own_generators():
            random.seed(seed)
            set_bit_generator(bits)
            seeding.np_random, entropy["randbits"] = make_seeded, random.Random(seed).getrandbits
            yield bits
    finally:
        seeding.np_random, entropy["randbits"] = make_generator, system_bits


def generators_of(layers: Sequence[Any]) -> list[Any]:
    """Those that an environment and its wrappers hold, or that their classes hold or name."""
    members = [
        each for layer in layers for kind in type(layer).__mro__ for each in vars(kind).values()
    ]
    named = [
        each.__globals__.get(name)
        for each in members
        if isinstance(each, FunctionType)
        for name in each.__code__.co_names
    ]
    shared = [
        each for each in members + named if isinstance(each, (*GENERATORS, np.random.Generator))
    ]
    held = Baseline((*shared, layers[-1].observation_space, *layers), lambda each: False)
    return [each for each in held.changeable if isinstance(each, GENERATORS)]


def reseed(generators: Sequence[Any], seed: int) -> None:
    for number, each in enumerate(generators, 1):
        if isinstance(each, random.Random):
            each.seed(f"{number}/{seed}")
        elif isinstance(each, np.random.RandomState):
            each.set_state(dict(type(each._bit_generator)([number, seed]).state))
        else:
            each.state = type(each)([number, seed]).state
