"""Groups runs and loops that differ only in their seed, and pools their evaluations."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean
from typing import Any

from cil_runtime.api.base import Struct
from cil_runtime.api.errors import CilError, Reason, suggestion
from cil_runtime.evaluation.intervals import student_interval, wilson_interval
from cil_runtime.formats.loops import LoopRecord
from cil_runtime.formats.results import StoredEvaluation, StoredScore
from cil_runtime.runs.record import RunRecord

_Settings = dict[str, Any]
_SEEDS = ("seed", "dataset.seed", "training.seed")


@dataclass(frozen=True)
class NamedRun:
    """A run, or a loop with the run of its best round, under the URI that the user gave."""

    uri: str
    record: RunRecord
    loop: LoopRecord | None = None

    @property
    def seed(self) -> int:
        if self.loop is None:
            return self.record.recipe.seed
        identity = self.loop.identity
        return int(identity.training.get("seed") or identity.dataset.get("seed", 0))


class PooledScore(Struct):
    """The mean of runs' scores, in which each run counts once."""

    seeds: int
    episodes: int
    """Of all the runs together."""
    mean_return: float
    return_interval: list[float] | None = None
    success_rate: float | None = None
    success_interval: list[float] | None = None
    expert_success_rate: float | None = None


class RunScore(Struct):
    uri: str
    seed: int
    mean_return: float
    success_rate: float | None = None


class Row(PooledScore):
    name: str
    settings: dict[str, Any]
    """Those in which the rows differ, by their path in the spec."""
    runs: list[RunScore]
    tasks: dict[str, PooledScore]


class Comparison(Struct):
    rows: list[Row]
    warnings: list[str]

    @property
    def has_success(self) -> bool:
        return any(row.success_rate is not None for row in self.rows)


def compare_runs(runs: Sequence[NamedRun], ignore: Sequence[str] = ()) -> Comparison:
    """One row for each set of runs whose settings are equal, apart from `seed` and `ignore`."""
    _require_settings(ignore, runs)
    kept, warnings = _comparable(runs)
    settings = [_settings(run, ignore) for run in kept]
    groups: dict[int, list[NamedRun]] = {}
    for run, its_own in zip(kept, settings, strict=True):
        groups.setdefault(settings.index(its_own), []).append(run)
    rows = []
    for group in groups.values():
        # Runs and loops have no setting in common, so each is told apart from its own kind.
        peers = [first for first in groups if bool(kept[first].loop) == bool(group[0].loop)]
        rows.append(_row(group, _varying([settings[first] for first in peers])))
    return Comparison(rows=rows, warnings=[*warnings, *_scene_warnings(kept)])


def pool_scores(scores: Sequence[StoredScore]) -> PooledScore:
    returns = [score.mean_return for score in scores]
    rates = _all_known([score.success_rate for score in scores])
    expert_rates = _all_known([score.expert_success_rate for score in scores])
    scenes = max(score.episodes for score in scores)
    return PooledScore(
        seeds=len(scores),
        episodes=sum(score.episodes for score in scores),
        mean_return=fmean(returns),
        return_interval=student_interval(returns),
        success_rate=fmean(rates) if rates else None,
        success_interval=_success_interval(rates, scenes) if rates else None,
        expert_success_rate=fmean(expert_rates) if expert_rates else None,
    )


def describe_settings(settings: Mapping[str, Any]) -> list[str]:
    """Each as a line of YAML, such as `model.hidden: 96`."""
    return [f"{path}: {_text(value)}" for path, value in settings.items()]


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


def _success_interval(rates: Sequence[float], scenes: int) -> list[float]:
    """Covers both the spread of the seeds and the luck of the scenes.

    Seeds are evaluated on the same scenes, so their episodes don't add up to a larger sample.
    """
    ends = wilson_interval(fmean(rates) * scenes, scenes) or []
    ends += student_interval(rates) or []
    return [max(min(ends), 0.0), min(max(ends), 1.0)]


def _all_known(values: Sequence[float | None]) -> list[float]:
    known = [value for value in values if value is not None]
    return known if len(known) == len(values) else []


def _row(group: Sequence[NamedRun], varying: Sequence[str]) -> Row:
    evaluations = [_evaluation(run) for run in group]
    tasks = dict.fromkeys(task for each in evaluations for task in each.tasks)
    first, shown = group[0].record, _settings(group[0], ())
    if not group[0].loop:
        datasets = (f"{each.uri} ({_short(each.content_digest)})" for each in first.datasets)
        shown["datasets"] = ", ".join(datasets)
        shown["initFrom"] = first.init_from and _short(first.init_from)
    return Row(
        **dict(pool_scores(evaluations)),
        name=_name([run.uri for run in group]),
        settings={path: shown.get(path) for path in varying},
        runs=[
            RunScore(
                uri=run.uri,
                seed=run.seed,
                mean_return=score.mean_return,
                success_rate=score.success_rate,
            )
            for run, score in zip(group, evaluations, strict=True)
        ],
        tasks={
            task: pool_scores([each.tasks[task] for each in evaluations if task in each.tasks])
            for task in tasks
        },
    )


def _evaluation(run: NamedRun) -> StoredEvaluation:
    assert run.record.result.evaluation
    return run.record.result.evaluation


def _name(uris: Sequence[str]) -> str:
    """As a shell abbreviates them: `runs/push-{0,1,2}`."""
    if len(uris) == 1:
        return uris[0]
    start = _common_start(uris)
    rests = [uri.removeprefix(start) for uri in uris]
    end = _common_start([rest[::-1] for rest in rests])[::-1]
    return f"{start}{{{','.join(rest.removesuffix(end) for rest in rests)}}}{end}"


def _common_start(texts: Sequence[str]) -> str:
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return "".join(letters[0] for letters in shared)


def _settings(run: NamedRun, ignore: Sequence[str]) -> _Settings:
    """All that decides the result, by dotted path. A run's inputs are given by their digests."""
    identity = _with_defaults(run.loop.identity if run.loop else run.record.identity)
    if run.loop:
        identity["rounds"] = len(run.loop.history)
    return {
        path: value
        for path, value in _flatten(identity)
        if not any(_is_under(path, ignored) for ignored in (*_SEEDS, *ignore))
    }


def _with_defaults(settings: Struct) -> dict[str, Any]:
    """Unlike the stored form, this has a later field even where it is at its default."""
    fields = type(settings).model_fields
    return {
        fields[name].alias or name: _with_defaults(value) if isinstance(value, Struct) else value
        for name, value in settings
    }


def _require_settings(paths: Sequence[str], runs: Sequence[NamedRun]) -> None:
    known = dict.fromkeys(["seed", *(path for run in runs for path in _settings(run, ()))])
    for path in paths:
        if not any(_is_under(each, path) for each in known):
            hint = suggestion(path, known) or f"; there are {', '.join(known)}"
            raise CilError(Reason.INVALID_SETTINGS, f"--ignore: runs have no {path!r}{hint}")


def _scene_warnings(runs: Sequence[NamedRun]) -> Iterator[str]:
    first, *others = runs
    for other in others:
        if causes := _scene_differences(first, other):
            yield (
                f"{other.uri} and {first.uri} were not evaluated on the same scenes: "
                f"they differ in {', '.join(causes)}"
            )


def _scene_differences(*pair: NamedRun) -> list[str]:
    recipes = [run.record.recipe.evaluation.to_json() for run in pair]
    causes = [f"evaluation.{name}" for name in _varying(recipes)]
    ours, theirs = (_evaluation(run).tasks.keys() for run in pair)
    if ours != theirs:
        causes.append("tasks")
    for task in sorted(ours & theirs):
        causes += _varying([_world(run, task) for run in pair])
    return list(dict.fromkeys(causes))


def _world(run: NamedRun, task: str) -> _Settings:
    """What a task is played on. The choice of an expert doesn't change that."""
    dataset = run.record.provenance.dataset_of(task)
    options = dataset.simulator.options
    return {
        "simulator.name": dataset.simulator.name,
        "the simulator's version": dataset.simulator_version,
        **{f"simulator.options.{k}": v for k, v in options.items() if not k.startswith("expert")},
    }


def _varying(settings: Sequence[_Settings]) -> list[str]:
    paths = dict.fromkeys(path for each in settings for path in each)
    return [p for p in paths if any(each.get(p) != settings[0].get(p) for each in settings)]


def _flatten(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _is_under(path: str, parent: str) -> bool:
    return path == parent or path.startswith(f"{parent}.")


def _text(value: object) -> str:
    if value is None:
        return "unset"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _short(digest: str) -> str:
    return digest.removeprefix("sha256:")[:8]
