"""Turns figures, named as `--json` names them, into the text of a table on a terminal or a page."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from cil_runtime.api.loop import RoundResult
from cil_runtime.api.results import Baseline

Facts = dict[str, Any]
Rows = Iterable[tuple[Any, Facts]]
"""Each row's name, and its figures."""

_INTERVALS = {
    "successRate": "successInterval",
    "expertSuccessRate": "expertSuccessInterval",
    "meanReturn": "returnInterval",
}


def tabulate(rows: Rows) -> tuple[list[str], list[tuple[Any, list[str]]]]:
    """The headings, and each row's name and cells. Any number that a row has makes a column."""
    rows = list(rows)
    keys = dict.fromkeys(key for _, row in rows for key in row)
    columns = [k for k in keys if any(isinstance(row.get(k), int | float) for _, row in rows)]
    headings = [re.sub("([A-Z])", r" \1", column).lower() for column in columns]
    return headings, [(name, [cell(row, column) for column in columns]) for name, row in rows]


def cell(row: Facts, column: str) -> str:
    """A figure, followed by its interval if it has one."""
    value, interval = row.get(column), row.get(_INTERVALS.get(column, ""))
    if value is None or value is True:
        return "yes" if value else ""
    show = percent if column.lower().endswith(("share", "rate")) else number
    return show(value) + (f" ({show(interval[0])} to {show(interval[1])})" if interval else "")


def number(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:#.4g}"


def percent(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1%}".replace(".0%", "%")


def score_rows(evaluation: Facts) -> Rows:
    rows = list(evaluation["tasks"].items())
    return [*rows, ("all", evaluation)] if len(rows) > 1 else rows


def round_rows(history: Sequence[RoundResult]) -> Rows:
    steps = 0
    for each in history:
        steps += each.simulator_steps or 0
        row = {}
        for scenes, score in (("validation", each.validation), ("evaluation", each.evaluation)):
            row[f"{scenes}SuccessRate"] = score and score.success_rate
            row[f"{scenes}Return"] = score and score.mean_return
        yield each.round, row | {"simulatorStepsSoFar": steps, "pruned": each.pruned or None}


def baseline_sentence(baseline: Baseline) -> str:
    """Its score, our difference from it, and whether that beats it."""
    if baseline.success_rate is None:
        show, own, gain = number, baseline.mean_return, baseline.return_difference
        interval = baseline.return_difference_interval
    else:
        show, own, gain = percent, baseline.success_rate, baseline.success_difference or 0.0
        interval = baseline.success_difference_interval
    name = "the expert" if baseline.source == "expert" else "the policy that it started from"
    spread = f" (95%: {show(interval[0])} to {show(interval[1])})" if interval else ""
    verdict = "it is beaten" if baseline.beaten else "nothing beat it"
    sign = "+" * (gain > 0)
    return f"{name} scores {show(own)}, a difference of {sign}{show(gain)}{spread}: {verdict}"


def failure_rows(diagnosis: Facts) -> Rows:
    for row in diagnosis["episodes"]:
        if row["failed"]:
            rescue = row["rescue"] and len(row["rescue"])
            figures = {"group": row["group"], "lostAt": row["lostAt"], "failedAt": row["steps"]}
            returns = {key: row[key] for key in ("return", "rescuedReturn")}
            yield row["seed"], figures | {"rescueSteps": rescue} | returns


def describe_traits(traits: Sequence[Facts]) -> str:
    if not traits:
        return "Nothing is unusual in the last observation."
    parts = [
        f"{each['feature']} is {each['value']:.3g} (usually {each['usual']:.2g})" for each in traits
    ]
    return f"At the end, {', '.join(parts)}."


def diagnosis_notice(diagnosis: Facts) -> str | None:
    """Without a success signal, an environment that ends at its goal seems to fail there."""
    rescued = [row for row in diagnosis["episodes"] if row["rescue"]]
    if (
        diagnosis["successRate"] is None
        and sum(r["return"] - r["rescuedReturn"] for r in rescued) > 0
    ):
        return (
            "These rescues earn less than the failures. If this environment terminates at its "
            'goal, wrap it so that info["is_success"] says so.'
        )
    return None


def diagnosis_sentences(diagnosis: Facts) -> list[str]:
    lines = [
        f"Group {group['group']}, {len(group['seeds'])} failed. {describe_traits(group['traits'])}"
        for group in diagnosis["groups"]
    ]
    failed = f"{diagnosis['failed']} of {len(diagnosis['episodes'])} episodes failed"
    lines.append(failed + (f"; {diagnosis['rescued']} rescued." if diagnosis["failed"] else "."))
    if headroom := diagnosis["headroom"]:
        key = "meanReturn" if diagnosis["successRate"] is None else "successRate"
        lines.append(
            f"Headroom: the best of {headroom['samples']} of its own samples would take it from "
            f"{cell(diagnosis, key)} to {cell(headroom, key)}."
        )
    return [*lines, *filter(None, [diagnosis_notice(diagnosis)])]
