"""The dashboards' JSON, against Grafana's own models and our metrics reference."""

import itertools
import json
import re
from pathlib import Path

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models import dashboard, prometheus, stat, table, timeseries, trend

from tests.harness.dashboards import dashboard_queries, load_dashboards

BOARDS = load_dashboards()
OPTIONS = {
    "stat": stat.Options,
    "table": table.Options,
    "timeseries": timeseries.Options,
    "trend": trend.Options,
}
each_board = pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)


def panels_of(board):
    return [panel for panel in board["panels"] if panel["type"] != "row"]


@each_board
def test_it_loads_into_the_sdks_models_and_loses_nothing(board):
    register_default_plugins()
    loaded = dashboard.Dashboard.from_json(board)

    panels = [panel for panel in loaded.panels if isinstance(panel, dashboard.Panel)]
    assert len(panels) == len(panels_of(board))
    for panel in panels:
        assert isinstance(panel.options, OPTIONS[panel.type_val])
        assert {type(target) for target in panel.targets} == {prometheus.Dataquery}
    # The models drop fields that they don't know.
    assert json.loads(json.dumps(loaded, cls=JSONEncoder)) == board


@each_board
def test_every_panel_is_explained_and_follows_the_variables(board):
    assert [v["name"] for v in board["templating"]["list"]] == ["datasource", "namespace", "name"]
    for panel in panels_of(board):
        assert panel["description"]
        for user in (panel, *panel["targets"]):
            assert user["datasource"]["uid"] == "${datasource}"
        for target in panel["targets"]:
            assert ("$name" in target["expr"]) != ("cil_operator_" in target["expr"])


@each_board
def test_the_panels_tile_the_grid(board):
    places = [panel["gridPos"] for panel in board["panels"]]
    cells = [
        cell
        for p in places
        for cell in itertools.product(
            range(p["x"], p["x"] + p["w"]), range(p["y"], p["y"] + p["h"])
        )
    ]
    height = max(y for _, y in cells) + 1
    assert sorted(cells) == list(itertools.product(range(24), range(height)))


def test_a_dot_in_a_name_is_never_a_wildcard():
    text = " ".join(query.expr for query in dashboard_queries("lab", "a.b", "c.d"))
    matchers = set(re.findall(r'\bname(=~?)"(.*?)"', text))
    assert matchers == {("=", "a.b"), ("=", "c.d"), ("=~", r"(a\\.b|c\\.d)")}


def test_the_queries_name_only_metrics_that_exist():
    """The reference is generated from the operator's registry."""
    reference = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()
    text = " ".join(query.expr for query in dashboard_queries("lab", "a", "b"))
    named = {name.removesuffix("_bucket") for name in re.findall(r"cil_\w+", text)}
    assert named <= set(re.findall(r"^\| `(cil_\w+)`", reference, re.MULTILINE))
