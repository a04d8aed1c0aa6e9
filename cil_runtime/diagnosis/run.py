"""`diagnose`: plays the episodes, and then shares out the failures among workers."""

import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.cores import usable_cores
from cil_runtime.diagnosis.likeness import group_failures
from cil_runtime.diagnosis.result import Diagnosis, Row
from cil_runtime.diagnosis.worker import Examiner, Played, Subject
from cil_runtime.evaluation.simulators import name_environment, recipe_for, require_tasks
from cil_runtime.executor import Executor
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.outside import own_policy, provide
from cil_runtime.plugins import PROVIDED
from cil_runtime.simulators.registry import resolve_tasks

# One episode's search, with a large policy that sees, can take hours.
_TIMEOUT_SECONDS = 7 * 86_400
# Workers start only as there is work for them, and as Ray has room.
_MOST_ON_RAY = 64

Map = Callable[[Callable[[Examiner, int], Any], Sequence[int]], Iterator[Any]]


def diagnose(
    policy: Any,
    environment: str | Callable[[], Any] | None = None,
    *,
    episodes: int = 20,
    seed: int = 0,
    simulator: str | None = None,
    options: Mapping[str, Any] | None = None,
    max_steps: int | None = None,
    samples: int = 4,
    workers: int | None = None,
    ray_address: str | None = None,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> Diagnosis:
    """Find where each failed episode was lost, and a rescue that works in the plain environment.

    `environment` is a task's id, or a function that makes a Gymnasium environment. The episodes
    are reset with `seed`, `seed + 1` and so on. The result doesn't depend on `workers`.
    """
    least = {"episodes": (episodes, 1), "seed": (seed, 0), "samples": (samples, 0)}
    for name, (value, low) in (
        least | {"workers": (workers, 1), "max_steps": (max_steps, 1)}
    ).items():
        if value is not None and value < low:
            raise CilError(Reason.INVALID_SETTINGS, f"{name} must be at least {low}, not {value}")
    subject = _subject(policy, environment, simulator, options, max_steps)
    here, seeds = Examiner(subject), range(seed, seed + episodes)
    here.policy.require_snapshots()
    with _workers(subject, here, workers, ray_address) as each:
        played: list[Played] = list(each(Examiner.play, seeds))
        # An environment may mention success only when it happens.
        has_success = here.simulator.success_reward is not None
        has_success |= any(one.tally.success for one in played)
        rows = [_row(*pair, has_success) for pair in zip(seeds, played, strict=True)]
        failed = [row["seed"] for row in rows if row["failed"]]
        sampled = seeds if samples and here.policy.can_sample else []
        findings, best, total = {}, [], len(failed) + len(sampled)
        for at, finding in enumerate(
            each(partial(Examiner.examine, has_success=has_success), failed)
        ):
            findings[failed[at]] = finding
            rows[failed[at] - seed] |= finding.fields
            progress(len(findings), total)
        for result in each(partial(Examiner.headroom, samples=samples), sampled):
            best.append(result)
            progress(len(failed) + len(best), total)

    def scores(results: Sequence[tuple[bool, float]]) -> Row:
        rate, mean = np.mean(results, axis=0).tolist()
        return {"successRate": rate if has_success else None, "meanReturn": mean}

    own = scores([(one.tally.success, one.score) for one in played])
    return Diagnosis(
        policy=here.policy.name,
        task=subject.task,
        episodes=rows,
        groups=_groups(rows, played, here.simulator.schema.features),
        mean_return=own["meanReturn"],
        success_rate=own["successRate"],
        headroom={"samples": samples, **scores(best)} if best else None,
        simulator_steps=sum(finding.steps for finding in findings.values()),
        subject=subject,
        findings=findings,
    )


def _subject(
    policy: Any,
    environment: str | Callable[[], Any] | None,
    simulator: str | None,
    options: Mapping[str, Any] | None,
    max_steps: int | None,
) -> Subject:
    source = provide(policy)
    own = own_policy(source)
    if environment is None:
        [environment, *others] = require_tasks(own.tasks if own else ())
        if others:
            message = f"--task: name one of the policy's tasks: {environment}, {', '.join(others)}"
            raise CilError(Reason.INVALID_SETTINGS, message)
    task, needed = name_environment(environment)
    learned = None
    if own and isinstance(environment, str) and own.provenance.datasets:
        own.config.task_index(task)
        learned = own.provenance.dataset_of(task)
    recipe = recipe_for(learned, simulator, options)
    if recipe.name == "gymnasium":
        recipe = recipe.model_copy(update={"options": needed | recipe.options})
    if resolve_tasks(recipe.name, recipe.options, [task]) != [task]:
        raise CilError(Reason.INVALID_SETTINGS, f"--task: {task} is a suite; name one of its tasks")
    named = [source, task, *recipe.options.values()]
    provided = {name: value for name, value in PROVIDED.items() if name in named}
    return Subject(source, recipe, task, EvaluationRecipe(max_steps=max_steps), provided)


@contextmanager
def _workers(
    subject: Subject, here: Examiner, workers: int | None, ray_address: str | None
) -> Iterator[Map]:
    executor = None
    if ray_address or workers != 1:
        count = workers or (_MOST_ON_RAY if ray_address else usable_cores())
        try:
            executor = Executor(
                Examiner,
                subject,
                workers=count,
                timeout=_TIMEOUT_SECONDS,
                ray_address=ray_address,
                preload=[Examiner.__module__],
            )
        except (TypeError, pickle.PicklingError) as error:
            # A live object with a lock or a connection can be played only where it is.
            if workers or ray_address:
                message = f"the policy can't be sent to workers, so give its class: {error}"
                raise CilError(Reason.INVALID_SETTINGS, message) from error
    with executor or here.policy.own_generators():
        yield executor.map if executor else lambda work, seeds: (work(here, n) for n in seeds)


def _row(seed: int, played: Played, has_success: bool) -> Row:
    row: Row = {"seed": seed, "failed": played.tally.has_failed(has_success)}
    row |= {"steps": played.steps, "return": played.score}
    return row | dict.fromkeys(("lostAt", "rescue", "rescuedReturn", "group", "detours"))


def _groups(rows: list[Row], played: list[Played], names: Sequence[str]) -> list[Row]:
    """Also gives each failure's row the number of its group."""
    failed = [at for at, row in enumerate(rows) if row["failed"]]
    endings = np.array([played[at].features[-1] for at in failed]).reshape(-1, len(names))
    usual, groups = np.concatenate([one.features for one in played]), []
    for number, (members, traits) in enumerate(group_failures(endings, usual, names), start=1):
        for member in members:
            rows[failed[member]]["group"] = number
        seeds = [rows[failed[member]]["seed"] for member in members]
        groups.append({"group": number, "seeds": seeds, "traits": traits})
    return groups
