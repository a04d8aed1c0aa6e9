"""The dashboard of one CILLoop: its learning curve, and how fast it plays and learns."""

from functools import partial
from typing import Any

from grafana_foundation_sdk.builders import common, trend
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model

from dashboards import resource
from dashboards.panels import DATASOURCE, build_figure, build_frame, build_graph, build_query
from dashboards.resource import build_silence, build_status, build_variables

_KIND = "CILLoop"
_STEPS = "Simulator steps"
# `cil run` exports no kind.
_OWN = f'kind=~"{_KIND}|"'
level, rate = partial(resource.level, only=_OWN), partial(resource.rate, only=_OWN)


def build_dashboard() -> model.Dashboard:
    return build_frame(
        "cil-loop",
        "Loop",
        "One CILLoop. In stages, each round's dataset and run have its throughput.",
        build_variables(_KIND, "Loop", "cil_loop_finished_rounds"),
        {
            "Status": [*build_status(_KIND), *_build_results()],
            "Learning": [
                _build_curve("Return", "cil_loop_mean_return", "short"),
                _build_curve("Success", "cil_loop_success_ratio", "percentunit"),
            ],
            "Throughput": _build_throughput(),
        },
    )


def _score(metric: str, which: str) -> str:
    return level(metric, only=f'{_OWN}, round="{which}"')


def _build_results() -> list[Any]:
    figure, best = partial(build_figure, width=6), "Of the best round, on validation scenes."
    return [
        figure("Rounds", "Finished and stored.", level("cil_loop_finished_rounds")),
        figure(_STEPS, "Played in those rounds.", level("cil_loop_simulator_steps")),
        figure("Best return", best, _score("cil_loop_mean_return", "best")),
        figure("Best success", best, _score("cil_loop_success_ratio", "best"), unit="percentunit"),
    ]


def _build_curve(title: str, metric: str, unit: str) -> trend.Panel:
    """Prometheus has only time, so the scores are joined to the steps at each moment."""
    steps = level("cil_loop_simulator_steps")
    queries = {
        _STEPS: steps,
        "latest round": _score(metric, "latest"),
        "best round": _score(metric, "best"),
        "baseline": _score(metric, "baseline"),
    }
    panel = (
        trend.Panel()
        .title(f"{title} against simulator steps")
        .description("Rounds are scored on validation scenes, the baseline on evaluation scenes.")
        .datasource(DATASOURCE)
        .span(12)
        .height(10)
        .unit(unit)
        .line_width(2)
        .x_field(_STEPS)
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI))
        .override_by_name(_STEPS, [model.DynamicConfigValue("unit", "short")])
    )
    for number, (name, expr) in enumerate(queries.items()):
        panel.with_target(build_query(number, expr).range().legend_format(name))
    joined = {"joinByField": {"mode": "outer"}, "sortBy": {"sort": [{"field": _STEPS}]}}
    for name, options in joined.items():
        panel.with_transformation(model.DataTransformerConfig(id_val=name, options=options))
    return panel


def _build_throughput() -> list[Any]:
    return [
        build_graph(
            "Simulator steps per second",
            "Of all workers. If more workers don't raise it, the learner is the limit.",
            {"steps": rate("cil_writer_simulator_steps_total")},
            width=6,
        ),
        build_graph(
            "Updates per second",
            "The learner's optimiser steps.",
            {"updates": rate("cil_training_steps_total")},
            width=6,
        ),
        build_graph(
            "Workers lost",
            "Each was replaced, and its work repeated.",
            {"lost": level("cil_writer_retries_total")},
            width=6,
        ),
        build_silence(_KIND, width=6),
    ]
