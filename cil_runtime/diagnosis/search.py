"""The search of one failed episode for the last step from which it can be saved.

An episode that can be saved from some step can be saved from any earlier one, so this goes back 1,
2, 4, ... steps from the failure and then bisects. Whether a step can be saved is decided by hill
climbing: try a detour, let the policy play on, and keep the result if it lasts longer. A rescue
may therefore be a chain of detours, which a policy that keeps falling needs.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cil_runtime.diagnosis.detours import Change, Detours, fixed
from cil_runtime.evaluation.baseline import Episode, Saved, Tally

# A step counts as lost when the detours from it have stopped prolonging the episode: after the
# most of these, or after the fewest if they have cost as many steps as a few whole episodes.
_FEWEST_TRIES, _MOST_TRIES, _COSTLY = 20, 64, 4
# In whole episodes' steps.
_BUDGET = 200
_SAVE_EVERY = 8
_CURVE_DETOURS = 16
_CURVE_TIMES = 4


@dataclass
class Path:
    """One way through the scene. It leaves the policy's at `start`, and detours until `until`."""

    actions: list[Any]
    tally: Tally
    score: float
    start: int
    until: int
    saves: dict[int, Saved] = field(repr=False)


class Search:
    def __init__(self, episode: Episode, has_success: bool) -> None:
        """`episode` has just begun."""
        self._episode, self._has_success = episode, has_success
        self._detours = Detours(episode.environment)
        self._rng = np.random.default_rng(episode.environment.seed)
        self._has_expert = episode.environment.simulator.expert() is not None
        self.steps, saves, actions = 0, {0: episode.save()}, []
        while not episode.tally.over:
            actions.append(deepcopy(episode.step()))
        self._end = len(actions)
        self.failure = Path(actions, episode.tally, episode.score(), self._end, 0, saves)
        self._ends_early = episode.environment.steps < episode.limit
        # A detour has got past an early ending if it lasts until here.
        self._past = self._end + max(episode.limit // 10, 10)

    def rescue(self) -> Path | None:
        """The latest that was found, and as short as it can be cut."""
        found = None
        if self._ends_early and not self._has_success:
            # Getting past the failure is cheap to test, so only the latest way past is completed.
            if (past := self._latest(self._end, self._past)) is None:
                return None
            found, lost = self._climb(past, past.start, None), past.start
        else:
            lost = self._end
        found = found or self._latest(lost, None)
        return found and self._shortened(found)

    def curve(self, lost_at: int | None) -> list[dict[str, Any]]:
        """At several steps, the shares of single random detours that save it, or prolong it."""
        last = self._end - 1 if lost_at is None else lost_at
        earlier = {last - 4**power for power in range(1, _CURVE_TIMES)}
        spread = {self._end * part // _CURVE_TIMES for part in range(_CURVE_TIMES)}
        points, longest = [], max(self._episode.limit // 16, 4)
        for step in sorted(each for each in {last, *earlier, *spread} if each >= 0):
            draws = [self._detours.draw(self._rng, longest) for _ in range(_CURVE_DETOURS)]
            paths = [self._branch(self.failure, step, each, None) for each in draws]
            saved = [self._is_saved(each) for each in paths]
            point = {"step": step, "saved": float(np.mean(saved))}
            if self._ends_early:
                prolonged = [len(each.actions) >= self._past for each in paths]
                point["prolonged"] = float(np.mean(np.logical_or(saved, prolonged)))
            points.append(point)
        return points

    def _latest(self, lost: int, horizon: int | None) -> Path | None:
        """A path that leaves the policy's as late as possible before `lost`."""
        found, back = None, 1
        while not found and lost and not self._is_spent:
            step = max(lost - back, 0)
            found = self._climb(self.failure, step, horizon, before=lost)
            lost, back = (lost, back) if found else (step, 2 * back)
        while found and not self._is_spent:
            # A step that seemed lost is tried again when a rescue from just before it can guide.
            step = max((found.start + lost) // 2, found.start + 1)
            if step >= self._end:
                break
            later = self._climb(self._delayed(found, step, horizon), step, horizon)
            if later:
                found = later
                lost = lost if later.start < lost else min(later.start + 8, self._end)
            elif step == found.start + 1:
                break
            else:
                lost = step
        return found

    def _delayed(self, path: Path, step: int, horizon: int | None) -> Path:
        """The best of the failure itself, and `path`'s detours from `step` on or put off to it."""
        tries = [path.actions[first : path.until] for first in (step, path.start)]
        paths = [self._branch(self.failure, step, [*map(fixed, each)], horizon) for each in tries]
        return max([self.failure, *paths], key=self._merit)

    def _climb(
        self, best: Path, first: int, horizon: int | None, before: int | None = None
    ) -> Path | None:
        """Improve `best` by detours from step `first` on, until it is saved or nothing helps."""
        rng, limit = self._rng, self._episode.limit
        if self._has_expert and not self._is_saved(best, horizon):
            taught = self._branch(best, first, [self._detours.by_expert] * limit, horizon)
            best = taught if self._is_saved(taught) else best
        elif not best.tally.over and not self._is_saved(best, horizon):
            best = self._branch(best, len(best.actions), [], horizon)
        # The first step is the last resort.
        tries, since, patience = 0, self.steps, 1 if first else 4
        while not self._is_saved(best, horizon):
            is_costly = self.steps - since > patience * _COSTLY * limit
            if tries >= patience * (_FEWEST_TRIES if is_costly else _MOST_TRIES) or self._is_spent:
                return None
            end = len(best.actions)
            step = self._branching_step(first, before if before and best is self.failure else end)
            detour = self._detours.draw(rng, min(end - step + 4, max(limit // 4, 4)))
            if rng.random() < 0.3:
                detour += map(fixed, best.actions[step + len(detour) : best.until])
            tried = self._branch(best, step, detour, horizon)
            tries, since = (0, self.steps) if len(tried.actions) > end else (tries + 1, since)
            # Equals are taken too, to drift across a plateau, unless they have changed nothing.
            if self._merit(self.failure) < self._merit(tried) >= self._merit(best):
                best = tried
        return best

    def _branching_step(self, first: int, end: int) -> int:
        """The first step, any step, or one shortly before the end."""
        # Once a path has got well past the failure, it is its latest part that needs mending.
        draw = self._rng.random() * (1 if end <= self._past else 10)
        if draw < 0.7:
            return first if draw < 0.35 else int(self._rng.integers(first, end))
        return end - int((end - first + 1) ** self._rng.uniform(0.4, 1))

    def _shortened(self, path: Path) -> Path:
        """The search rounded the policy's actions, so see from where it can really take over."""
        lengths = [2**power for power in range(20) if path.start + 2**power < path.until]
        for until in [*(path.start + each for each in lengths), path.until, len(path.actions)]:
            rescue = [*map(fixed, path.actions[path.start : max(until, path.start + 1)])]
            cut = self._branch(self.failure, path.start, rescue, None, rounding=False)
            if self._is_saved(cut):
                return cut
        return path

    def _branch(
        self,
        path: Path,
        step: int,
        detour: Sequence[Change],
        horizon: int | None,
        *,
        rounding: bool = True,
    ) -> Path:
        """`path` until `step`, then the detour, and then the policy until the end or `horizon`."""
        episode, actions = self._episode, path.actions[:step]
        self._go_to(path, step)
        after = self._detours.storable if rounding else None
        while not episode.tally.over and len(actions) != horizon:
            at = len(actions) - step
            actions.append(episode.step(detour[at] if at < len(detour) else after))
        self.steps += len(actions) - step
        until = min(step + len(detour), len(actions)) if detour else max(path.until, step)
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

    def _is_saved(self, path: Path, horizon: int | None = None) -> bool:
        if not path.tally.over:
            return horizon is not None
        return not path.tally.has_failed(self._has_success)

    def _merit(self, path: Path) -> tuple[bool, int, float]:
        """Where there is a success to reach, the reward shows the way."""
        return self._is_saved(path), len(path.actions), path.score * self._has_success

    @property
    def _is_spent(self) -> bool:
        return self.steps > _BUDGET * self._episode.limit
