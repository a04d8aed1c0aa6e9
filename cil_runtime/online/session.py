"""One attempt at an online loop: rounds, each validated and then stored in the background."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from cil_runtime.api.base import digest_of
from cil_runtime.api.loop import RoundResult, StopSettings
from cil_runtime.api.resources import CILLoop
from cil_runtime.evaluation.episodes import Episodes
from cil_runtime.executor import Executor
from cil_runtime.formats.loops import position_key
from cil_runtime.loops.choice import why_finished
from cil_runtime.loops.finished import confirm_rounds
from cil_runtime.loops.stored import Loop
from cil_runtime.online import schedule
from cil_runtime.online.export import policy_of
from cil_runtime.online.fresh_start import reconsidered
from cil_runtime.online.lanes import Lanes
from cil_runtime.online.plan import Plan
from cil_runtime.online.position import Position, decode_position, encode_position
from cil_runtime.online.practice import Practice, first_position
from cil_runtime.online.progress import count_iteration, curve_point, show_round
from cil_runtime.online.rounds import Finished, one_thread, require_same_simulator, store_round
from cil_runtime.online.traits import Traits
from cil_runtime.online.validation import validate
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.tracking.live import TrackedRun, require_trackers, tracking


class Session:
    def __init__(
        self,
        loop: CILLoop,
        stored: Loop,
        plan: Plan,
        executor: Executor[Lanes],
        traits: Traits,
        reporter: Reporter,
    ) -> None:
        require_trackers(plan.tracking)
        self._loop, self._stored, self._history = loop, stored, stored.history
        settled = [
            *(each.costly_steps for each in self._history),
            loop.spec.costly_steps,
            traits.costly,
        ]
        traits = traits._replace(costly=next(each for each in settled if each is not None))
        self._executor, self._traits, self._reporter = executor, traits, reporter
        self._storing: Future[None] = Future()
        self._storing.set_result(None)
        self._plan, self._untaught = (
            each.with_training(schedule.training_defaults(each, traits))
            for each in (plan, replace(plan, teacher=None))
        )

    @one_thread()
    def run(self, began: float, on_round: Callable[[list[RoundResult]], object]) -> None:
        """`began` is when the attempt did, by the monotonic clock."""
        practice, history = self._resume(), self._history
        anew = partial(first_position, self._executor, self._untaught, self._traits)
        reconsider = partial(reconsidered, self._plan, self._traits, history, anew)
        with tracking(self._tracked()) as track, ThreadPoolExecutor(1, "store") as background:
            while not why_finished(self._loop.spec, history):
                practice.position = reconsider(practice.position)
                done = self._play_round(practice, began)
                began += done.result.seconds or 0
                history.append(done.result)
                self._storing.result()
                point = curve_point(history)
                self._storing = background.submit(
                    store_round, self._stored, self._plan, self._traits, done, point, self._reporter
                )
                track(point)
                show_round(self._loop.key, history, practice.position, done.standard_error)
                on_round(history)
            self._storing.result()

    def _resume(self) -> Practice:
        plan, traits, store = self._plan, self._traits, self._stored.store
        if not self._history:
            position = first_position(self._executor, plan, traits)
            self._reporter.count({"writer_simulator_steps": position.steps})
        else:
            confirm_rounds(self._stored)
            require_same_simulator(self._stored, traits)
            key = position_key(len(self._history))
            position = decode_position(store.read(key), store.url(key))
        return Practice(self._executor, plan, traits, position)

    def _play_round(self, practice: Practice, began: float) -> Finished:
        history, at, spec = self._history, practice.position, self._loop.spec
        plan = self._untaught if at.afresh else self._plan
        pace_now = partial(schedule.pace_for, plan, self._traits, history, at)
        before, stop = (
            sum(each.simulator_steps or 0 for each in history),
            spec.stop_at or StopSettings(),
        )
        steps = schedule.round_steps(plan, self._traits, at)
        goal = min(at.steps + steps, stop.simulator_steps or math.inf)
        deadline = began + (stop.seconds or math.inf) - sum(each.seconds or 0 for each in history)

        def steps_left() -> float:
            """The clock only ever brings the end of the last round forward."""
            nonlocal goal
            if time.monotonic() > deadline:
                goal = min(goal, at.steps + 1)
            return goal - at.steps

        recorded = []
        for played, lesson in practice.iterate(pace_now, steps_left):
            if self._storing.done():
                # A round that couldn't be stored would take this one with it.
                self._storing.result()
            recorded += [played.recorded] if played.recorded else []
            count_iteration(self._reporter, played, lesson)
            self._reporter.progress(
                f"round {len(history) + 1}", at.steps - before, int(goal) - before
            )

        # Before the validation, which may lengthen the horizon for the next round.
        learner, scoring = at.learner, practice.scoring(pace_now())
        episodes = self._validate(plan, at)
        practice.assign(schedule.tasks_of_lanes(episodes))
        policy = policy_of(learner, self._plan, self._traits, scoring)
        result = RoundResult(
            round=len(history) + 1,
            validation=episodes.score(),
            simulator_steps=at.steps - before,
            seconds=time.monotonic() - began,
            costly_steps=self._traits.costly,
            finished_at=datetime.now(UTC),
        )
        position = encode_position(at)
        return Finished(
            result, episodes.standard_error(), recorded, policy, learner.critics[0].steps, position
        )

    def _validate(self, plan: Plan, at: Position) -> Episodes:
        traits = self._traits
        scores = [each.validation for each in self._history if each.validation]
        has_success = traits.has_success or any(score.success_rate for score in scores)
        networks = at.learner.networks(traits.action_spec, averaged=True)
        count = schedule.validation_episodes(plan, self._history, at)
        play = partial(
            validate, self._executor, networks=networks, has_success=has_success, episodes=count
        )
        episodes = play(plan)
        at.validation_steps = int(episodes.steps.sum())
        if traits.has_expert or plan.teacher:
            if math.isnan(at.teacher_return):
                score = play(plan, networks=None).score()
                at.teacher_return, at.teacher_rate = (
                    score.mean_return,
                    score.success_rate or math.nan,
                )
            at.matched += schedule.has_matched(episodes.score(), at)
        reach = round(traits.frame_steps * schedule.usual_horizon(traits))
        if traits.shaped and not (has_success or at.can_fail) and traits.max_steps > 2 * reach:
            at.shortsighted += schedule.is_shortsighted(
                play(plan, episodes=2, opening=reach), episodes
            )
        return episodes

    def _tracked(self) -> TrackedRun | None:
        spec, identity = self._loop.spec, self._stored.record.identity.to_json()
        if self._plan.tracking is None:
            return None
        return TrackedRun(
            settings=self._plan.tracking,
            key=digest_of([spec.storage.canonical(), identity])[-16:],
            name=self._loop.metadata.name,
            uri=self._stored.store.uri,
            parameters=identity,
        )
