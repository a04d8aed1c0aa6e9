"""Turns figures, named as `--json` names them, into the text of a table on a terminal or a page."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from cil_runtime.api.loop import RoundResult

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


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}".replace(".0%", "%")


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
