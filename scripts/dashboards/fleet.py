"""The dashboard of all resources, and of the operator that serves them."""

from typing import Any, NamedTuple

from grafana_foundation_sdk.builders import table
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from dashboards.panels import (
    DATASOURCE,
    PHASE_COLOURS,
    build_figure,
    build_frame,
    build_graph,
    build_query,
    build_variable,
)

_CHOSEN = 'namespace=~"$namespace", name=~"$name"'
_EACH = "max by (namespace, name)"


class _Column(NamedTuple):
    title: str
    series: str
    unit: str = "short"


def build_dashboard() -> model.Dashboard:
    names = 'cil_resource_phase{namespace=~"$namespace"}'
    return build_frame(
        "cil-fleet",
        "Fleet",
        "Every dataset, run and loop, and the operator's health.",
        [
            build_variable("namespace", "Namespace", "cil_resource_phase", many=True),
            build_variable("name", "Resource", names, many=True),
        ],
        {
            "Resources": [*_build_counts(), *_build_tables()],
            "Loops": _build_loops(),
            "Throughput": _build_throughput(),
            "Operator, over all namespaces": _build_operator(),
        },
    )


def _build_counts() -> list[Any]:
    counts = [
        build_figure(
            phase,
            f"Datasets, runs and loops whose phase is {phase}.",
            f'sum(max by (kind, namespace, name) (cil_resource_phase{{phase="{phase}", '
            f"{_CHOSEN}}}))",
            red_from=1 if phase == "Failed" else None,
        )
        for phase in PHASE_COLOURS
    ]
    stored = f"sum({_EACH} (cil_writer_committed_bytes{{{_CHOSEN}}}))"
    about = "The size of these datasets. Deleting a resource leaves its data in the store."
    return [*counts, build_figure("Stored", about, stored, unit="bytes")]


def _build_tables() -> list[Any]:
    datasets = [
        _Column("Scenes", f"cil_writer_committed_scenes{{{_CHOSEN}}}"),
        _Column("Size", f"cil_writer_committed_bytes{{{_CHOSEN}}}", "bytes"),
    ]
    runs = [
        _Column("Success", f"cil_training_success_ratio{{{_CHOSEN}}}", "percentunit"),
        _Column("Expert", f"cil_training_expert_success_ratio{{{_CHOSEN}}}", "percentunit"),
    ]
    return [
        _build_table("Datasets", "CILDataset", "cil-dataset", datasets),
        _build_table("Training runs", "CILTrainingRun", "cil-training-run", runs),
    ]


def _build_table(title: str, kind: str, details: str, results: list[_Column]) -> table.Panel:
    """One line for each resource of a kind, whose name links to the dashboard `details`."""
    of_kind = f'{{kind="{kind}", {_CHOSEN}}}'
    words = ("phase", "reason")
    columns = [
        _Column("Progress", f"cil_resource_progress_ratio{of_kind}", "percentunit"),
        _Column("Failures", f"cil_resource_failures{of_kind}"),
        *results,
    ]
    queries = [
        *(f"max by (namespace, name, {w}) (cil_resource_{w}{of_kind}) == 1" for w in words),
        *(f"{_EACH} ({column.series})" for column in columns),
    ]
    panel = table.Panel().title(title).datasource(DATASOURCE).span(24).height(8)
    panel.description("A name opens that resource's dashboard.").filterable(True)
    for number, expr in enumerate(queries):
        panel.with_target(build_query(number, expr).instant().format(PromQueryFormat.TABLE))

    # Grafana calls each query's column "Value #<refId>".
    values = [f"Value #{query.ref_id}" for query in panel.build().targets]
    titles = {label: label.title() for label in ("namespace", "name", *words)}
    titles |= dict(zip(values[len(words) :], (c.title for c in columns), strict=True))
    layout = {
        "excludeByName": dict.fromkeys(["Time", *values[: len(words)]], True),
        "indexByName": {field: place for place, field in enumerate(titles)},
        "renameByName": titles,
    }
    panel.with_transformation(model.DataTransformerConfig(id_val="merge", options={}))
    panel.with_transformation(model.DataTransformerConfig(id_val="organize", options=layout))
    for column in columns:
        panel.override_by_name(column.title, [model.DynamicConfigValue("unit", column.unit)])
    _decorate(panel, details)
    return panel


def _decorate(panel: table.Panel, details: str) -> None:
    url = (
        f"/d/{details}?${{datasource:queryparam}}&${{__url_time_range}}"
        "&var-namespace=${__data.fields.Namespace}&var-name=${__data.fields.Name}"
    )
    link = model.DynamicConfigValue("links", [{"title": "Open", "url": url}])
    colours = {phase: model.ValueMappingResult(color=c) for phase, c in PHASE_COLOURS.items()}
    coloured = [
        model.DynamicConfigValue("mappings", [model.ValueMap(colours)]),
        model.DynamicConfigValue("custom.cellOptions", {"type": "color-text"}),
    ]
    panel.override_by_name("Name", [link])
    panel.override_by_name("Phase", coloured)


def _build_loops() -> list[Any]:
    def score(measure: str, which: str) -> str:
        return f'cil_loop_{measure}{{round="{which}", {_CHOSEN}}}'

    def curve(title: str, measure: str, **options: Any) -> Any:
        about = "Of each loop's latest finished round, on validation scenes."
        queries = {"{{namespace}}/{{name}}": f"{_EACH} ({score(measure, 'latest')})"}
        return build_graph(title, about, queries, width=12, **options)

    columns = [
        _Column("Rounds", f"cil_loop_finished_rounds{{{_CHOSEN}}}"),
        _Column("Best round", f"cil_loop_best_round{{{_CHOSEN}}}"),
        _Column("Best return", score("mean_return", "best")),
        _Column("Best success", score("success_ratio", "best"), "percentunit"),
    ]
    return [
        _build_table("Loops", "CILLoop", "cil-loop", columns),
        curve("Return over rounds", "mean_return", signed=True),
        curve("Success over rounds", "success_ratio", unit="percentunit"),
    ]


def _build_throughput() -> list[Any]:
    def busiest(counter: str) -> dict[str, str]:
        rates = f"sum by (namespace, name) (rate({counter}{{{_CHOSEN}}}[$__rate_interval]))"
        return {"{{namespace}}/{{name}}": f"topk(10, {rates} > 0)"}

    phases = f"max by (kind, namespace, name, phase) (cil_resource_phase{{{_CHOSEN}}})"
    return [
        build_graph(
            "Resources by phase",
            "A growing Pending band means that the cluster or a queue is full.",
            {"{{phase}}": f"sum by (phase) ({phases})"},
            stacked=True,
            colours=PHASE_COLOURS,
        ),
        build_graph(
            "Records written per second",
            "The ten fastest datasets at each moment.",
            busiest("cil_writer_records_total"),
        ),
        build_graph(
            "Frames trained on per second",
            "The ten fastest runs at each moment.",
            busiest("cil_sampler_frames_total"),
        ),
    ]


def _build_operator() -> list[Any]:
    def total(counter: str) -> str:
        return f"sum(rate(cil_operator_{counter}_total[$__rate_interval]))"

    buckets = "sum by (le) (rate(cil_operator_reconcile_duration_seconds_bucket[$__rate_interval]))"
    return [
        build_graph(
            "Reconciles per second",
            "A pass writes status only when something changed. Errors are in the operator's log.",
            {
                "passes": total("reconciles"),
                "status writes": total("status_writes"),
                "errors": total("reconcile_errors"),
            },
            colours={"passes": "blue", "status writes": "green", "errors": "red"},
        ),
        build_graph(
            "Reconcile duration",
            "Mostly the API server's response time.",
            {
                "median": f"histogram_quantile(0.5, {buckets})",
                "99th percentile": f"histogram_quantile(0.99, {buckets})",
            },
            unit="s",
        ),
        build_graph(
            "Backlog",
            "Resources waiting for a pass. If it stays high, raise the chart's `concurrency`.",
            {
                "waiting": "sum(cil_operator_queue_depth)",
                "all resources": "sum(cil_operator_resources)",
            },
        ),
    ]
