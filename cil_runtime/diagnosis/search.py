"""The search of one failed episode for the last step from which it can be saved.

An episode that can be saved from some step can be saved from any earlier one, so this goes back 1,
2, 4, ... steps from the failure and then bisects. Whether a step can be saved is decided by hill
climbing: try a detour, let the policy play on, and keep the result if it lasts longer. A rescue
may therefore be a chain of detours. If the policy would soon fall again whatever is done, a linear
controller takes over, which is found by a (1+1) evolution strategy.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cil_runtime.diagnosis.detours import Change, Detours, fixed
from cil_runtime.evaluation.baseline import Episode, Saved, Tally

# A step counts as lost when the tries from it have stopped prolonging the episode: after the most
# of these, or after the fewest if they have cost as many steps as a few whole episodes.
_FEWEST_TRIES, _MOST_TRIES, _COSTLY = 20, 64, 4
# In whole episodes' steps: for finding a rescue, and then for finding a later one.
_FIRST_BUDGET, _LATER_BUDGET = 140, 60
_SAVE_EVERY = 8
_CURVE_DETOURS = 16


@dataclass
class Path:
    """One way through the scene. It leaves the policy's at `start`, and detours until `until`."""

    actions: list[Any]
    tally: Tally
    score: float
    start: int
    until: int
    saves: dict[int, Saved] = field(repr=False)


class _Controller(NamedTuple):
    """Linear feedback, and the detour that comes before it."""

    lead: list[Change]
    gains: NDArray[np.float64]


class Search:
    def __init__(self, episode: Episode, has_success: bool) -> None:
        """`episode` has just begun."""
        self._episode, self._has_success, self._limit = episode, has_success, episode.limit
        self._rng = np.random.default_rng(episode.environment.seed)
        self._has_expert = episode.environment.simulator.expert() is not None
        saves, actions, features = {0: episode.save()}, [], []
        while not episode.tally.over:
            features.append(episode.environment.observation.features)
            actions.append(deepcopy(episode.step()))
        self._end, self._ends_early = len(actions), episode.environment.steps < self._limit
        self.failure = Path(actions, episode.tally, episode.score(), self._end, 0, saves)
        self._detours = Detours(episode.environment, np.array(features))
        self._controller: _Controller | None = None
        # A path has got past an early ending if it lasts until here.
        self._past = self._end + max(self._limit // 10, 10)
        self.steps, self._budget = 0, _FIRST_BUDGET * self._limit

    def rescue(self) -> Path | None:
        """The latest that was found, and as short as it can be cut."""
        found, lost, back = None, self._end, 1
        while not found and lost:
            # Half of the budget is kept for the first step, which is the last resort.
            step = max(lost - back, 0) if self.steps < self._budget / 2 else 0
            found = self._climb(self.failure, step, before=lost)
            lost, back = (lost, back) if found else (step, 2 * back)
        if found is None:
            return None
        self._budget = self.steps + _LATER_BUDGET * self._limit
        return self._shortened(self._latest(found, self._end if self._controller else lost))

    def curve(self, lost_at: int | None) -> list[dict[str, Any]]:
        """At several steps, the shares of single random detours that save it, or prolong it."""
        last = self._end - 1 if lost_at is None else lost_at
        # Most are before the last chance, and close to it.
        shares = np.array([0, 0.3, 0.55, 0.75, 0.9, 1])
        steps = {*(shares * last).astype(int).tolist(), (last + self._end) // 2}
        points, longest = [], max(self._limit // 16, 4)
        for step in sorted(steps):
            draws = [self._detours.draw(self._rng, longest) for _ in range(_CURVE_DETOURS)]
            paths = [self._branch(self.failure, step, each) for each in draws]
            saved = [self._is_saved(each) for each in paths]
            point = {"step": step, "saved": float(np.mean(saved))}
            if self._ends_early:
                prolonged = [len(each.actions) >= self._past for each in paths]
                point["prolonged"] = float(np.mean(np.logical_or(saved, prolonged)))
            points.append(point)
        return points

    def _latest(self, found: Path, lost: int) -> Path:
        """A step that seemed lost is tried again when a rescue from just before it can guide."""
        while found.start + 1 < self._end and self.steps < self._budget:
            step = max((found.start + lost) // 2, found.start + 1)
            # The same rescue may work without its beginning, or put off.
            known = [found.actions[first : found.until] for first in (step, found.start)]
            guides = [self._branch(self.failure, step, [*map(fixed, each)]) for each in known]
            if later := self._climb(max([self.failure, *guides], key=self._merit), step):
                found = later
                lost = lost if later.start < lost else (later.start + self._end + 1) // 2
            elif step == found.start + 1:
                break
            else:
                lost = step
        return found

    def _climb(self, best: Path, first: int, before: int | None = None) -> Path | None:
        """Improve `best` from step `first` on, until it is saved or nothing helps."""
        if self._has_expert and not self._is_saved(best):
            taught = self._branch(best, first, [self._detours.by_expert] * self._limit)
            best = taught if self._is_saved(taught) else best
        if not (self._is_saved(best) or self._controller):
            best = self._by_detours(best, first, before)
        is_promising = self._controller or not first or len(best.actions) >= self._past
        if is_promising and not (self._has_success or self._is_saved(best)):
            best = self._by_feedback(best, first)
        return best if self._is_saved(best) else None

    def _by_detours(self, best: Path, first: int, before: int | None) -> Path:
        rng, began, lengths = self._rng, self.steps, [len(best.actions)]
        for _ in self._tries(first, lengths):
            end = len(best.actions)
            step = self._branching_step(first, before if before and best is self.failure else end)
            detour = self._detours.draw(rng, min(end - step + 4, max(self._limit // 4, 4)))
            if rng.random() < 0.3:
                detour += map(fixed, best.actions[step + len(detour) : best.until])
            tried = self._branch(best, step, detour)
            # Equals are taken too, to drift across a plateau, unless they have changed nothing.
            if self._merit(self.failure) < self._merit(tried) >= self._merit(best):
                best = tried
            lengths.append(len(best.actions))
            # A chain that grows this slowly is better left to feedback.
            is_slow = self.steps - began > _COSTLY * (self._limit + 4 * (end - self._end))
            if self._is_saved(best) or (is_slow and not self._has_success):
                break
        return best

    def _by_feedback(self, guide: Path, first: int) -> Path:
        """It starts from the controller that last worked. `guide` offers ways to lead into it."""

        def play(controller: _Controller) -> Path:
            feedback = [partial(self._detours.by_feedback, controller.gains)] * self._limit
            return self._branch(self.failure, first, controller.lead + feedback)

        rng, controller = self._rng, self._controller or _Controller([], self._detours.no_gains)
        lengths = [len((best := play(controller)).actions)]
        for _ in self._tries(first, lengths):
            if self._is_saved(best):
                break
            # From the first step there is nothing to recover from.
            if not first or (draw := rng.random()) < 0.75:
                other = controller._replace(gains=self._detours.mutated(rng, controller.gains))
            elif draw < 0.85:
                lead = guide.actions[first : rng.integers(first, self._past)]
                other = controller._replace(lead=[*map(fixed, lead)])
            else:
                other = controller._replace(lead=self._detours.draw(rng, self._end - first))
            if self._merit(tried := play(other)) >= self._merit(best):
                best, controller = tried, other
            lengths.append(len(best.actions))
        self._controller = controller if self._is_saved(best) else self._controller
        return best

    def _tries(self, first: int, lengths: list[int]) -> Iterator[None]:
        """Goes on while the caller's `lengths` keep growing, and for longer from the first step."""
        tries, since, patience = 0, self.steps, 1 if first else 4
        while self.steps < self._budget:
            is_costly = self.steps - since > patience * _COSTLY * self._limit
            if tries >= patience * (_FEWEST_TRIES if is_costly else _MOST_TRIES):
                return
            yield
            tries, since = (0, self.steps) if lengths[-1] > lengths[-2] else (tries + 1, since)

    def _branching_step(self, first: int, end: int) -> int:
        """The first step, any step, or one shortly before the end."""
        # Once a path has got past the failure, it is its latest part that needs mending.
        draw = self._rng.random() * (1 if end <= self._past else 10)
        if draw < 0.7:
            return first if draw < 0.35 else int(self._rng.integers(first, end))
        return end - int((end - first + 1) ** self._rng.uniform(0.4, 1))

    def _shortened(self, path: Path) -> Path:
        """The search rounded the policy's actions, so see from where it can really take over."""
        lengths = [2**power for power in range(20) if path.start + 2**power < path.until]
        for until in [*(path.start + each for each in lengths), path.until, len(path.actions)]:
            rescue = [*map(fixed, path.actions[path.start : max(until, path.start + 1)])]
            cut = self._branch(self.failure, path.start, rescue, rounding=False)
            if self._is_saved(cut):
                return cut
        return path

    def _branch(
        self, path: Path, step: int, detour: Sequence[Change], *, rounding: bool = True
    ) -> Path:
        """`path` until `step`, then the detour, and then the policy until the end."""
        episode, actions = self._episode, path.actions[:step]
        self._go_to(path, step)
        after = self._detours.storable if rounding else deepcopy
        while not episode.tally.over:
            at = len(actions) - step
            actions.append(episode.step(detour[at] if at < len(detour) else after))
        self.steps += len(actions) - step
        until = min(step + len(detour), len(actions))
        saves = {at: saved for at, saved in path.saves.items() if at <= step}
        return Path(actions, episode.tally, episode.score(), min(path.start, step), until, saves)

    def _go_to(self, path: Path, step: int) -> None:
        known = max(at for at in path.saves if at <= step)
        self._episode.load(path.saves[known])
        for at in range(known + 1, step + 1):
            self._episode.step(fixed(path.actions[at - 1]))
            if at == step or at % _SAVE_EVERY == 0:
                path.saves[at] = self._episode.save()
        self.steps += step - known

    def _is_saved(self, path: Path) -> bool:
        return not path.tally.has_failed(self._has_success)

    def _merit(self, path: Path) -> tuple[bool, int, float]:
        """Where there is a success to reach, the reward shows the way."""
        return self._is_saved(path), len(path.actions), path.score * self._has_success
