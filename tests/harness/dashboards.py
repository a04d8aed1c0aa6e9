"""Asks a Prometheus for everything that Grafana would, to show the chart's dashboards."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

FOLDER = Path(__file__).parents[2] / "charts" / "cil-operator" / "dashboards"


@dataclass(frozen=True)
class Query:
    """One request of a dashboard. A variable's `expr` selects series, and lists their `label`."""

    where: str
    expr: str
    mode: Literal["instant", "range", "variable"]
    label: str | None = None


def load_dashboards() -> dict[str, dict]:
    return {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))}


def dashboard_queries(
    namespace: str, dataset: str = "", run: str = "", loop: str = "", window: str = "15s"
) -> list[Query]:
    """Every panel's and variable's query, with these resources chosen.

    `window` stands for `$__rate_interval`, which Grafana makes at least four scrape intervals.
    """
    names = {"cil-fleet": [dataset, run], "cil-dataset": [dataset], "cil-training-run": [run]}
    names["cil-loop"] = [loop or run]
    queries = []
    for uid, board in load_dashboards().items():
        chosen = {"namespace": [namespace], "name": names[uid]}
        variables = [v for v in board["templating"]["list"] if v["type"] == "query"]
        values = {v["name"]: _as_grafana_writes(v, chosen[v["name"]]) for v in variables}
        values["__rate_interval"] = window
        for variable in variables:
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            queries.append(Query(f"{uid}: ${label}", _fill(series, values), "variable", label))
        for panel in board["panels"]:
            for target in panel.get("targets", []):
                where = f"{uid}: {panel['title']} [{target['refId']}]"
                mode = "instant" if target.get("instant") else "range"
                queries.append(Query(where, _fill(target["expr"], values), mode))
    return queries


def queries_without_data(
    queries: list[Query], get: Callable[[str, dict], dict], start: float, end: float
) -> list[Query]:
    """Those that would leave a panel empty, between two Unix times. NaN isn't data.

    `get(path, parameters)` returns the JSON that Prometheus answers a GET request with.
    """
    return [query for query in queries if not ask(query, get, start, end)]


def ask(query: Query, get: Callable[[str, dict], dict], start: float, end: float) -> list:
    """A variable's choices, or the finite numbers that a panel would draw."""
    span = {"start": start, "end": end}
    if query.mode == "variable":
        return get(f"/api/v1/label/{query.label}/values", {"match[]": query.expr, **span})["data"]
    if query.mode == "instant":
        answer = get("/api/v1/query", {"query": query.expr, "time": end})
        points = [series["value"] for series in answer["data"]["result"]]
    else:
        answer = get("/api/v1/query_range", {"query": query.expr, "step": 1, **span})
        points = [point for series in answer["data"]["result"] for point in series["values"]]
    return [float(value) for _, value in points if math.isfinite(float(value))]


def _as_grafana_writes(variable: dict, chosen: list[str]) -> str:
    if not (variable.get("multi") or variable.get("includeAll")):
        return chosen[0]
    # Escaped once for the regular expression, and once more for the PromQL string around it.
    return "(" + "|".join(value.replace(".", r"\\.") for value in chosen) + ")"


def _fill(expr: str, values: dict[str, str]) -> str:
    return re.sub(r"\$(\w+)", lambda match: values[match[1]], expr)
