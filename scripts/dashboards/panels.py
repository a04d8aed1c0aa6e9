"""The look that the dashboards share: their frame, their variables and each type of panel."""

from collections.abc import Mapping, Sequence
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model

DATASOURCE = style.DataSourceRef(type_val="prometheus", uid="${datasource}")
PHASE_COLOURS = {
    "Pending": "yellow",
    "Running": "blue",
    "Suspended": "purple",
    "Succeeded": "green",
    "Failed": "red",
}

Queries = Mapping[str, str]
"""PromQL by legend."""


def build_frame(
    uid: str, title: str, about: str, variables: Sequence[Any], rows: Mapping[str, Sequence[Any]]
) -> model.Dashboard:
    """A dashboard of titled rows. Each line of panels must add up to Grafana's 24 columns."""
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    others = dashboard.DashboardLink("cil").type(model.DashboardLinkType.DASHBOARDS)
    board = (
        dashboard.Dashboard(f"cil / {title}")
        .uid(uid)
        .description(about)
        .tags(["cil"])
        .time("now-3h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["cil"]).keep_time(True))
        .variables([source, *variables])
    )
    for heading, panels in rows.items():
        board.with_row(dashboard.Row(heading))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    for number, panel in enumerate(built.panels or [], start=1):
        panel.id_val = number
    return built


def build_variable(label: str, title: str, series: str, *, many: bool = False) -> Any:
    """A choice among the values of `label`.

    Grafana escapes a value for a regular expression only when several may be chosen. So match
    with `=~` if `many`, and with `=` otherwise, or a dot in a name stops being text.
    """
    query = f"label_values({series}, {label})"
    variable = (
        dashboard.QueryVariable(label)
        .label(title)
        .datasource(DATASOURCE)
        .query(query)
        .definition(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )
    if many:
        everything = model.VariableOption(text="All", value="$__all")
        variable.multi(True).include_all(True).all_value(".*").current(everything)
    return variable


def build_query(number: int, expr: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATASOURCE).ref_id(chr(ord("A") + number)).expr(expr)


def build_graph(
    title: str,
    about: str,
    queries: Queries,
    *,
    unit: str = "short",
    width: int = 8,
    stacked: bool = False,
    signed: bool = False,
    colours: Mapping[str, str] | None = None,
) -> timeseries.Panel:
    """Lines over time. The axis starts at zero unless the values are `signed`."""
    legend = common.VizLegendOptions().display_mode(style.LegendDisplayMode.LIST)
    stacking = style.StackingMode.NORMAL if stacked else style.StackingMode.NONE
    panel = (
        timeseries.Panel()
        .title(title)
        .description(about)
        .datasource(DATASOURCE)
        .span(width)
        .height(8)
        .unit(unit)
        .line_width(2)
        .fill_opacity(40 if stacked else 8)
        .stacking(common.StackingConfig().mode(stacking))
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .legend(legend.placement(style.LegendPlacement.BOTTOM).show_legend(True))
        .tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI))
    )
    for number, (name, expr) in enumerate(queries.items()):
        panel.with_target(build_query(number, expr).range().legend_format(name))
    _colour(panel, colours or {})
    return panel if signed else panel.min(0)


def build_figure(
    title: str,
    about: str,
    expr: str,
    *,
    unit: str = "short",
    width: int = 4,
    red_from: float | None = None,
) -> stat.Panel:
    """One number, as it stands now."""
    steps = [model.Threshold(value=None, color="text")]
    if red_from is not None:
        steps.append(model.Threshold(value=red_from, color="red"))
    return (
        _build_stat(title, about, width)
        .with_target(build_query(0, expr).instant())
        .unit(unit)
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def build_word(title: str, about: str, series: str, label: str, *, width: int = 4) -> stat.Panel:
    """The value of `label` on whichever of `series` is 1."""
    query = build_query(0, f"max by ({label}) ({series}) == 1")
    return (
        _build_stat(title, about, width)
        .with_target(query.instant().legend_format("{{" + label + "}}"))
        .text_mode(style.BigValueTextMode.NAME)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("text"))
    )


def build_phase(series: str) -> stat.Panel:
    panel = build_word("Phase", "The resource's status.phase.", series, "phase")
    _colour(panel, PHASE_COLOURS)
    return panel


def _build_stat(title: str, about: str, width: int) -> stat.Panel:
    return (
        stat.Panel()
        .title(title)
        .description(about)
        .datasource(DATASOURCE)
        .span(width)
        .height(4)
        .no_value("-")
        .graph_mode(style.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    )


def _colour(panel: timeseries.Panel | stat.Panel, colours: Mapping[str, str]) -> None:
    for name, colour in colours.items():
        fixed = model.FieldColor(mode=model.FieldColorModeId.FIXED, fixed_color=colour)
        panel.override_by_name(name, [model.DynamicConfigValue(id_val="color", value=fixed)])
