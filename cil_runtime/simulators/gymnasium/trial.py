"""A trial on starting, which finds the quickest way of restoring that equals straight play."""

import logging
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators.gymnasium.environment import Environment, Held
from cil_runtime.simulators.gymnasium.episodes import Episodes, ObjectEpisodes, Row
from cil_runtime.simulators.gymnasium.forks import Process
from cil_runtime.simulators.gymnasium.histories import Histories, InMemory, Instance, difference
from cil_runtime.simulators.gymnasium.seeding import generators_of, own_generators
from cil_runtime.simulators.objects import Baseline

log = logging.getLogger(__name__)

_FIRST_LOOK = 8
# The decisions of each scene. The batch goes on checking what appears later.
_SCENES = (8, 32)
# How many live copies there may be. Each fork takes one of 1,024 file descriptors.
_ROOM = {"copy": 4096, "fork": 384, "replay": 32}
_WAYS = {
    "copy": "copy: its objects in memory, and its actions in storage",
    "fork": "fork: a process for each live state",
    "replay": "replay: a reset, and its actions again",
}
Chosen = TypeVar("Chosen", bound=Episodes)


class Habits(NamedTuple):
    """What a few random decisions show."""

    highest_reward: float | None = None
    """Of one step, or 0 if that is more. None if no step has said whether it succeeded."""
    stochastic: bool = False
    leaks: bool = False
    """An episode depends on the one before it."""
    remembers: bool = False
    """It depends on all before it, through running statistics, say, or a count of the resets."""
    sentences: tuple[str, ...] = ()
    """The observation's text, if that is the same in every scene."""


def habits_of(environment: Environment) -> Habits:
    def play(seed: int) -> list[Held]:
        return [
            held
            for held, _ in _straight(
                environment, environment.begin, environment.hold, seed, _FIRST_LOOK
            )
        ]

    def unlike(one: list[Held], other: list[Held]) -> bool:
        first, again = (
            np.concatenate([[*each.flat, each.reward] for each in p]) for p in (one, other)
        )
        return first.shape != again.shape or not np.allclose(first, again, 1e-4, 1e-6, True)

    with own_generators():
        other, first = play(1), play(0)
        best = max(0.0, *(each.reward / each.steps for each in first[1:] + other[1:]))
        highest = best if environment.signals_success else None
        leaks = unlike(first, again := play(0))
        remembers = leaks and unlike(again, play(0))
        said = {environment.observations.sentence(each.observation) for each in first + other}
        for seed in range(2, _FIRST_LOOK) if any(said) else ():
            said.add(environment.observations.sentence(environment.begin(seed).observation))
        try:
            environment.begin(2**63 - 1)
        except Exception:
            environment.short_seeds = True
            environment.begin(2**63 - 1)
        held = environment.progress.bits, *generators_of(environment.layers)
        generators = Baseline(held, lambda each: False)
        untouched = generators.snapshot()
        environment.hold(environment.random_action(np.random.default_rng(0)), 1)
        drawn = generators.snapshot() != untouched
        if remembers:
            environment.warm_up()
    environment.observations.centre([each.flat for each in first + other])
    sentences = tuple(filter(None, said)) if len(said) == 1 else ()
    return Habits(highest, drawn, leaks, remembers, sentences)


def choose(environment: Environment, habits: Habits) -> Episodes:
    wanted, faults = environment.settings.restoring, []

    def tried(way: str, make: Callable[[], Chosen]) -> Chosen | None:
        if wanted not in ("auto", way):
            return None
        try:
            _require_straight_play(episodes := make())
        except Exception as error:
            log.debug("%s can't be restored by %s", environment.name, way, exc_info=True)
            faults.append(f"by {way}, {error}")
            return None
        return episodes

    def histories(way: str, **sources: Any) -> Histories:
        return Histories(environment, _WAYS[way], _ROOM[way], **sources)

    if environment.copied:
        objects = ObjectEpisodes(environment)
        if tried("state", lambda: objects):
            return objects
        if copies := tried("copy", lambda: histories("copy", original=InMemory(objects))):
            return copies
    instances = partial(
        Instance,
        [],
        partial(
            Environment, environment.settings, copied=False, short_seeds=environment.short_seeds
        ),
    )
    # The trial needs only two instances at a time.
    replays = not habits.remembers and tried(
        "replay", lambda: Histories(environment, "", 2, instances=instances)
    )
    forks = tried(
        "fork", lambda: histories("fork", original=Process.of(environment, habits.remembers))
    )
    if forks and isinstance(forks.original, Process):
        forks.original.family.patience = None
        if replays and (longest := _longest_replay(environment, forks.original, instances())) > 0:
            forks = histories(
                "fork", original=forks.original, instances=instances, longest_replay=longest
            )
            forks.way += f", or a replay in the first {longest} decisions"
        return forks
    if replays:
        return histories("replay", instances=instances)
    raise CilError(
        Reason.INVALID_SETTINGS,
        f"cil can't return to a state of {environment.name}: "
        f"{'; '.join(faults) or f'{wanted} does not suit it'}. {_blame(environment)}"
        "The same seed and actions must give the same outcomes",
    )


def _straight(
    environment: Environment,
    reset: Callable[[int], Held],
    hold: Callable[[Any, int], Held],
    seed: int,
    decisions: int,
) -> Iterator[tuple[Held, tuple[Any, int] | None]]:
    """Each state of a scene of random play, with the decision that follows it."""
    rng, left, held = np.random.default_rng(seed), environment.max_steps, reset(seed)
    for _ in range(decisions):
        action, most = (
            environment.random_action(rng),
            min(environment.actions.spec.durations[0], left),
        )
        yield held, (pickle.dumps(action), most)
        held = hold(action, most)
        if held.terminated or held.truncated or held.success or not (left := left - held.steps):
            break
    yield held, None


def _require_straight_play(episodes: Episodes) -> None:
    environment, scenes = episodes.environment, []

    def require(expected: Held, found: Held, where: str) -> None:
        if fault := difference(environment, expected, found):
            raise ValueError(f"{where} gave {fault}")

    for seed, length in enumerate(_SCENES):
        played = _straight(environment, episodes.reset, episodes.hold, seed, length)
        scenes.append([(held, episodes.snapshot(), decision) for held, decision in played])
    saved = []
    for seed, scene in enumerate(scenes):
        require(scene[0][0], episodes.reset(seed), "the same seed")
        saved.append(episodes.save())
        # Backwards, so that whatever a snapshot omits is left at a value from another frame.
        for frame in range(len(scene) - 2, -1, -4):
            episodes.restore(scene[frame][1])
            for (_, _, decision), (held, snapshot, _) in zip(
                scene[frame:], scene[frame + 1 : frame + 3], strict=False
            ):
                assert decision
                require(
                    held, episodes.hold(pickle.loads(decision[0]), decision[1]), "a restored state"
                )
                if episodes.snapshot() != snapshot:
                    raise ValueError("the same decision gave another snapshot")
        episodes.missed_state()
    # The scenes take turns, and each goes on after another action has been tried.
    rng = np.random.default_rng(0)
    for frame in range(max(map(len, scenes)) - 1):
        for seed, scene in enumerate(scenes):
            if frame < len(scene) and (decision := scene[frame][2]):
                actions = [environment.random_action(rng)] * (frame % 2) + [
                    pickle.loads(decision[0])
                ]
                rows = [Row(seed, saved[seed], each, decision[1]) for each in actions]
                held, saved[seed] = episodes.branch(rows)[-1]
                require(scene[frame + 1][0], held, "a branch")


def _longest_replay(environment: Environment, first: Process, instance: Instance) -> int:
    """The clock decides only the speed, since both have given the same outcomes."""
    one = environment.actions.pack(environment.random_action(np.random.default_rng(0)), 1)
    process, samples = first.branch(), []
    process.call("reset", 0)
    with own_generators():
        for _ in range(3):
            began = time.perf_counter()
            instance.call("reset", 0)
            reset = time.perf_counter()
            expected = instance.call("play", one)
            stepped = time.perf_counter()
            found = process.branch().call("play", one)
            samples.append(np.diff([began, reset, stepped, time.perf_counter()]))
    if difference(environment, expected, found):
        return 0
    reset, step, fork = np.min(samples, 0)
    # A process takes about half as long again to end.
    return int((1.5 * fork - reset) / (step * environment.actions.spec.durations[0])) - 2


def _blame(environment: Environment) -> str:
    """Names the attributes that differ between two plays of the same scene."""

    def attributes() -> dict[str, bytes]:
        found = {}
        with suppress(Exception), own_generators():
            list(_straight(environment, environment.reset, environment.hold, 0, _FIRST_LOOK))
        for name, value in vars(environment.unwrapped).items():
            with suppress(Exception):
                found[name] = pickle.dumps(value)
        return found

    first, again = attributes(), attributes()
    names = [name for name in first if first[name] != again.get(name)]
    return f"Its attributes {', '.join(names)} differ from one play to the next. " if names else ""
