"""The facts that `cil inspect` gives, as JSON values, and their layout on a terminal."""

import json
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich import box
from rich.console import Console
from rich.table import Table

from cil_runtime.datasets import Dataset
from cil_runtime.loops.stored import Loop
from cil_runtime.runs.record import Run
from cil_runtime.visual.sample import Sample, read_sample, split_by_task

Facts = dict[str, Any]

_QUANTILES = {"min": 0, "p10": 0.1, "median": 0.5, "p90": 0.9, "max": 1}
_TABLES = {"tasks", "candidateTypes", "distributions", "evaluation.tasks"}
_SHARE = re.compile("(share|successRate|successInterval)$", re.IGNORECASE)


def describe_stored(stored: Dataset | Run | Loop) -> Facts:
    if isinstance(stored, Loop):
        return describe_loop(stored)
    return describe_dataset(stored) if isinstance(stored, Dataset) else describe_run(stored)


def describe_dataset(dataset: Dataset) -> Facts:
    """Counts come from the manifest. Rates come from a sample, which in a small one is all."""
    manifest, identity = dataset.manifest, dataset.manifest.identity
    facts: Facts = {
        "kind": "CILDataset",
        "uri": dataset.store.uri,
        "version": manifest.version,
        "complete": manifest.complete,
        "scenesPerTask": manifest.scenes_per_task,
        "scenes": manifest.scene_count,
        "groups": manifest.groups,
        "records": manifest.records,
        "shards": len(manifest.shards),
        "bytes": manifest.size,
        "simulatorSteps": manifest.simulator_steps,
        "contentDigest": manifest.content_digest,
        "fingerprint": manifest.fingerprint,
        "recipe": identity.recipe.to_json(),
        "cilVersion": manifest.cil_version,
        "generatorVersion": identity.generator_version,
        "simulatorVersion": identity.simulator_version,
        "policyDigest": identity.policy_digest,
        "policyUri": manifest.policy_uri,
        "platforms": sorted({shard.platform for shard in manifest.shards}),
    }
    if identity.teacher_digest:
        facts |= {"teacherDigest": identity.teacher_digest, "teacherUri": manifest.teacher_uri}
    if identity.recipe.cameras:
        facts |= {"pictures": manifest.pictures, "pictureBytes": manifest.picture_bytes}
    return facts | _statistics(dataset) if manifest.shards else facts


def _statistics(dataset: Dataset) -> Facts:
    sample = read_sample(dataset)
    tasks = {
        task: {"scenes": part.scenes, "groups": part.groups, **_rates(part.sample)}
        for task, part in split_by_task(dataset.manifest, sample).items()
    }
    types = {name: sample.summarise(rows).model_dump() for name, rows in sample.types().items()}
    values = {"score": sample.score_GK, "regret": sample.regret_GK}
    return {
        "sampledGroups": len(sample.score_GK),
        **_rates(sample),
        "tasks": tasks,
        "candidateTypes": types,
        "distributions": {name: _distribution(each) for name, each in values.items()},
    }


def _rates(sample: Sample) -> Facts:
    return {
        "successRate": sample.summarise().success_rate,
        "oracleSuccessRate": sample.summarise(sample.oracle_GK).success_rate,
        "oracleBeatenShare": sample.oracle_beaten,
        "tiedShare": sample.tied,
    }


def _distribution(values: NDArray[np.float64]) -> Facts:
    quantiles = np.quantile(values, list(_QUANTILES.values())).tolist()
    return {"mean": float(values.mean()), **dict(zip(_QUANTILES, quantiles, strict=True))}


def describe_run(run: Run) -> Facts:
    record, log = run.record, run.episode_log()
    return {
        "kind": "CILTrainingRun",
        "uri": run.store.uri,
        "finished": record.finished,
        "totalSteps": record.total_steps,
        **record.result.to_json(),
        "checkpointSteps": [checkpoint.step for checkpoint in record.checkpoints],
        "cilVersion": record.cil_version,
        "fingerprint": record.fingerprint,
        "initFrom": record.init_from,
        "recipe": record.recipe.to_json(),
        "datasets": [dataset.to_json() for dataset in record.datasets],
        "validations": [validation.to_json() for validation in record.validations],
        "perEpisode": log and [each.to_json() for each in log.episodes],
    }


def describe_loop(loop: Loop) -> Facts:
    return {
        "kind": "CILLoop",
        "uri": loop.store.uri,
        **loop.record.identity.to_json(),
        "simulatorSteps": sum(each.simulator_steps or 0 for each in loop.history),
        **loop.status().to_json(),
    }


def _round_row(result: Facts) -> Facts:
    scores = {
        f"{scenes}{title}": result.get(scenes, {}).get(measure)
        for scenes in ("validation", "evaluation")
        for title, measure in (("SuccessRate", "successRate"), ("Return", "meanReturn"))
    }
    return scores | {name: result.get(name) for name in ("simulatorSteps", "pruned")}


def print_description(facts: Facts) -> None:
    """Plain values as one line each, and then each collection of like things as a table."""
    # Task names and URIs are users' text, so nothing is read as markup.
    console = Console(markup=False, emoji=False, highlight=False)
    lines: Facts = {}
    tables: Facts = {}
    _split("", facts, lines, tables)
    width = max(map(len, lines))
    for name, value in lines.items():
        console.print(f"{name:<{width}}  {_text(name, value)}", soft_wrap=True)
    for name, rows in tables.items():
        console.print()
        console.print(_table(name, rows))


def _split(path: str, value: Any, lines: Facts, tables: Facts) -> None:
    if value is None or value == [] or value == {} or path == "perEpisode":
        return
    if path in _TABLES:
        tables[path] = value
    elif path == "validations":
        tables["validated step"] = {str(row["step"]): row | {"step": None} for row in value}
    elif path == "history":
        tables["round"] = {str(row["round"]): _round_row(row) for row in value}
    elif path == "datasets":
        for position, dataset in enumerate(value):
            _split(f"{path}[{position}]", dataset, lines, tables)
    elif isinstance(value, dict) and not path.endswith(".options"):
        for key, item in value.items():
            _split(f"{path}.{key}" if path else key, item, lines, tables)
    else:
        lines[path] = value


def _table(heading: str, rows: dict[str, Facts]) -> Table:
    columns = {key: None for row in rows.values() for key in row if row[key] is not None}
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(heading, overflow="fold")
    for column in columns:
        words = re.sub("[A-Z]", lambda capital: f"\n{capital[0].lower()}", column)
        table.add_column(words, justify="right", overflow="fold")
    for name, row in rows.items():
        table.add_row(name, *(_text(column, row.get(column)) for column in columns))
    return table


def _text(name: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list):
        return (" to " if name.endswith("Interval") else ", ").join(_text(name, v) for v in value)
    if isinstance(value, bool | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float):
        return f"{value:.1%}" if _SHARE.search(name) else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) and not name.endswith("seed") else str(value)
