"""One attempt at an online loop: rounds, each validated and then stored in the background."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime

from cil_runtime.api.base import digest_of
from cil_runtime.api.loop import RoundResult, StopSettings
from cil_runtime.api.resources import CILLoop
from cil_runtime.api.results import Score
from cil_runtime.executor import Executor
from cil_runtime.formats.loops import position_key
from cil_runtime.loops.choice import why_finished
from cil_runtime.loops.stored import Loop
from cil_runtime.online import schedule
from cil_runtime.online.export import policy_of
from cil_runtime.online.lanes import Lanes
from cil_runtime.online.learner import one_thread
from cil_runtime.online.plan import Plan
from cil_runtime.online.position import decode_position, encode_position
from cil_runtime.online.practice import Practice, first_position
from cil_runtime.online.progress import count_iteration, curve_point, show_round
from cil_runtime.online.rounds import Finished, require_same_simulator, store_round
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
        self._executor, self._traits, self._reporter = executor, traits, reporter
        self._plan = plan.with_training(schedule.training_defaults(traits, len(plan.dataset.tasks)))

    @one_thread()
    def run(self, began: float, on_round: Callable[[list[RoundResult]], object]) -> None:
        """`began` is when the attempt did, by the monotonic clock."""
        practice, history = self._resume(), self._history
        storing: Future[None] | None = None
        with tracking(self._tracked()) as track, ThreadPoolExecutor(1, "store") as background:
            while not why_finished(self._loop.spec, history):
                done = self._play_round(practice, began)
                began += done.result.seconds or 0
                history.append(done.result)
                if storing:
                    storing.result()
                point = curve_point(history)
                storing = background.submit(
                    store_round, self._stored, self._plan, self._traits, done, point, self._reporter
                )
                track(point)
                show_round(self._loop.key, history, practice.position)
                on_round(history)
            if storing:
                storing.result()

    def _resume(self) -> Practice:
        plan, traits, store = self._plan, self._traits, self._stored.store
        if not self._history:
            position, tensors = first_position(self._executor, plan, traits), None
        else:
            require_same_simulator(self._stored, traits)
            key = position_key(len(self._history))
            position, tensors = decode_position(store.read(key), store.url(key))
        return Practice(self._executor, plan, traits, position, tensors)

    def _play_round(self, practice: Practice, began: float) -> Finished:
        history, at, spec = self._history, practice.position, self._loop.spec
        pace = schedule.pace_for(self._plan, self._traits, history, at.iteration)
        before, stop = (
            sum(each.simulator_steps or 0 for each in history),
            spec.stop_at or StopSettings(),
        )
        goal = min(at.steps + schedule.round_steps(at), stop.simulator_steps or math.inf)
        deadline = began + (stop.seconds or math.inf) - sum(each.seconds or 0 for each in history)

        def steps_left() -> float:
            """The clock only ever brings the end of the last round forward."""
            nonlocal goal
            if time.monotonic() > deadline:
                goal = min(goal, at.steps + 1)
            return goal - at.steps

        recorded = []
        for played, lesson in practice.iterate(pace, steps_left):
            recorded += [played.recorded] if played.recorded else []
            count_iteration(self._reporter, played, lesson)
            self._reporter.progress(
                f"round {len(history) + 1}", at.steps - before, int(goal) - before
            )

        learner = practice.learner
        seen_success = any(each.validation and each.validation.success_rate for each in history)
        has_success = self._traits.has_success or seen_success
        episodes = validate(
            self._executor,
            self._plan,
            learner.actor(averaged=True),
            at.bodies,
            has_success=has_success,
        )
        at.validation_steps = int(episodes.steps.sum())
        policy = policy_of(learner, self._plan, self._traits, at.bodies, practice.scoring(pace))
        result = RoundResult(
            round=len(history) + 1,
            validation=Score.model_validate(episodes.summary().to_json(), extra="ignore"),
            simulator_steps=at.steps - before,
            seconds=time.monotonic() - began,
            finished_at=datetime.now(UTC),
        )
        position = encode_position(at, learner.tensors())
        return Finished(
            result, episodes.standard_error(), recorded, policy, at.statistics.updates, position
        )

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
