"""Groups runs and loops that differ only in their seed, and pools their evaluations."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from statistics import fmean
from typing import Any

from pydantic_core import to_jsonable_python

from cil_runtime.api.base import Struct
from cil_runtime.api.errors import CilError, Reason, suggestion
from cil_runtime.evaluation.intervals import student_interval, wilson_interval
from cil_runtime.formats.loops import LoopRecord
from cil_runtime.formats.results import StoredEvaluation, StoredScore
from cil_runtime.runs.record import RunRecord
from cil_runtime.visual.tables import Facts

_SEEDS = ("seed", "dataset.seed", "training.seed")


@dataclass(frozen=True)
class NamedRun:
    """A run, or a loop with the run of its best round, under the URI that the user gave."""

    uri: str
    record: RunRecord
    loop: LoopRecord | None = None

    @property
    def evaluation(self) -> StoredEvaluation:
        assert self.record.result.evaluation
        return self.record.result.evaluation

    @property
    def settings(self) -> Facts:
        """All that decides the result, by dotted path. A run's inputs are given by digest."""
        if self.loop:
            return dict(_flatten(self.loop.identity), rounds=len(self.loop.history))
        return dict(_flatten(self.record.identity))


def compare_runs(runs: Sequence[NamedRun], ignore: Sequence[str] = ()) -> Facts:
    """`rows`, one for each set of runs with equal settings but `seed` and `ignore`; `warnings`."""
    known = dict.fromkeys(["seed", *(path for run in runs for path in run.settings)])
    for path in ignore:
        if not any(_is_under(each, [path]) for each in known):
            hint = suggestion(path, known) or f"; there are {', '.join(known)}"
            raise CilError(Reason.INVALID_SETTINGS, f"--ignore: runs have no {path!r}{hint}")
    kept, warnings = _comparable(runs)
    ignored = [*_SEEDS, *ignore]
    settings = [{k: v for k, v in r.settings.items() if not _is_under(k, ignored)} for r in kept]
    groups: dict[int, list[NamedRun]] = {}
    for run, its_own in zip(kept, settings, strict=True):
        groups.setdefault(settings.index(its_own), []).append(run)
    rows = []
    for group in groups.values():
        # Runs and loops have no setting in common, so each is told apart from its own kind.
        peers = [first for first in groups if bool(kept[first].loop) == bool(group[0].loop)]
        rows.append(_row(group, _varying([settings[first] for first in peers])))
    for other in kept[1:]:
        if causes := ", ".join(_scene_differences(kept[0], other)):
            pair = f"{other.uri} and {kept[0].uri}"
            warnings.append(
                f"{pair} were not evaluated on the same scenes: they differ in {causes}"
            )
    return {"rows": rows, "warnings": warnings}


def pool_scores(scores: Sequence[StoredScore]) -> Facts:
    """Means in which each run counts once. `episodes` are those of all the runs together."""
    returns = [score.mean_return for score in scores]
    rates = [score.success_rate for score in scores if score.success_rate is not None]
    experts = [s.expert_success_rate for s in scores if s.expert_success_rate is not None]
    pooled: Facts = {"seeds": len(scores), "episodes": sum(score.episodes for score in scores)}
    pooled["meanReturn"] = fmean(returns)
    if len(scores) > 1:
        pooled["returnInterval"] = student_interval(returns)
    if len(rates) == len(scores):
        # The interval covers both the spread of the seeds and the luck of the scenes. Seeds are
        # evaluated on the same scenes, so their episodes don't add up to a larger sample.
        scenes = max(map(_trials, scores))
        ends = wilson_interval(fmean(rates) * scenes, scenes) or []
        ends += student_interval(rates) or []
        pooled["successRate"] = fmean(rates)
        pooled["successInterval"] = [max(min(ends), 0.0), min(max(ends), 1.0)]
    if len(experts) == len(scores):
        pooled["expertSuccessRate"] = fmean(experts)
    return pooled


def describe_settings(row: Facts) -> Iterator[str]:
    """Those in which a row differs from the others, such as `model.hidden: 96`."""
    for path, value in row["settings"].items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield f"{path}: {'unset' if value is None else text}"


def _trials(score: StoredScore) -> int:
    """Repeats of one episode are no further evidence."""
    tasks = len(score.tasks) if isinstance(score, StoredEvaluation) else 1
    return tasks if score.one_start else score.episodes


def _comparable(runs: Sequence[NamedRun]) -> tuple[list[NamedRun], list[str]]:
    """The distinct runs that have an evaluation, and a warning for each of the others."""
    distinct: dict[tuple[str, int], NamedRun] = {}
    warnings = []
    for run in runs:
        record = run.record
        key = record.fingerprint, len(run.loop.history) if run.loop else 0
        if not (record.finished and record.result.evaluation):
            cause = "has no evaluation" if record.finished else "is unfinished"
            warnings.append(f"{run.uri} is left out: it {cause}")
        elif (first := distinct.setdefault(key, run)) is not run:
            warnings.append(f"{run.uri} is left out: it is the same run as {first.uri}")
    if not distinct:
        raise CilError(Reason.INVALID_SETTINGS, "\n".join([*warnings, "no run is left to compare"]))
    return list(distinct.values()), warnings


def _row(group: Sequence[NamedRun], varying: Sequence[str]) -> Facts:
    first, shown = group[0].record, group[0].settings
    if not group[0].loop:
        datasets = (f"{each.uri} ({_short(each.content_digest)})" for each in first.datasets)
        shown["datasets"] = ", ".join(datasets)
        shown["initFrom"] = first.init_from and _short(first.init_from)
    runs: list[Facts] = []
    tasks: dict[str, list[StoredScore]] = {}
    for run in group:
        seed = next(filter(None, map(run.settings.get, reversed(_SEEDS))), 0)
        score = run.evaluation.model_dump(
            include={"mean_return", "success_rate"}, exclude_none=True
        )
        runs.append({"uri": run.uri, "seed": seed, **score})
        for task, own in run.evaluation.tasks.items():
            tasks.setdefault(task, []).append(own)
    return {
        **pool_scores([run.evaluation for run in group]),
        "name": _name([run.uri for run in group]),
        "settings": {path: shown.get(path) for path in varying},
        "runs": runs,
        "tasks": {task: pool_scores(scores) for task, scores in tasks.items()},
    }


def _name(uris: Sequence[str]) -> str:
    """As a shell abbreviates them: `runs/push-{0,1,2}`."""
    if len(uris) == 1:
        return uris[0]
    start = commonprefix(uris)  # noqa: RUF071
    rests = [uri.removeprefix(start) for uri in uris]
    end = commonprefix([rest[::-1] for rest in rests])[::-1]  # noqa: RUF071
    return f"{start}{{{','.join(rest.removesuffix(end) for rest in rests)}}}{end}"


def _scene_differences(*pair: NamedRun) -> list[str]:
    causes = _varying([dict(_flatten(run.record.recipe.evaluation, "evaluation.")) for run in pair])
    ours, theirs = (run.evaluation.tasks.keys() for run in pair)
    if ours != theirs:
        causes.append("tasks")
    for task in sorted(ours & theirs):
        causes += _varying([_world(run, task) for run in pair])
    return list(dict.fromkeys(causes))


def _world(run: NamedRun, task: str) -> Facts:
    """What a task is played on. The choice of an expert doesn't change that."""
    dataset = run.record.provenance.dataset_of(task)
    options = dataset.simulator.options
    return {
        "simulator.name": dataset.simulator.name,
        "the simulator's version": dataset.simulator_version,
        **{f"simulator.options.{k}": v for k, v in options.items() if not k.startswith("expert")},
    }


def _varying(settings: Sequence[Facts]) -> list[str]:
    paths = dict.fromkeys(path for each in settings for path in each)
    return [p for p in paths if any(each.get(p) != settings[0].get(p) for each in settings)]


def _flatten(nested: Struct | Facts, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Unlike the stored form, this has a later field even where it is at its default."""
    if isinstance(nested, Struct):
        nested = {type(nested).model_fields[name].alias or name: value for name, value in nested}
    for key, value in nested.items():
        if isinstance(value, Struct | dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", to_jsonable_python(value)


def _is_under(path: str, parents: Sequence[str]) -> bool:
    return any(f"{path}.".startswith(f"{parent}.") for parent in parents)


def _short(digest: str) -> str:
    return digest.removeprefix("sha256:")[:8]
