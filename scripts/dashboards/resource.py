"""What the dashboards of a single resource share: its queries, variables and status row.

An operator restart changes the `pod` and `instance` labels, so every query aggregates them away.
"""

from typing import Any

from dashboards.panels import build_figure, build_graph, build_phase, build_variable, build_word

_CHOSEN = 'namespace="$namespace", name="$name"'
# An online loop has the metrics of both a dataset and a run, and may have the name of either.
_NO_LOOP = 'kind!="CILLoop"'


def level(metric: str, by: str = "", only: str = _NO_LOOP) -> str:
    """The chosen resource's value of a workload metric."""
    return f"max{by and f' by ({by}) '}({metric}{{{only}, {_CHOSEN}}})"


def rate(metric: str, by: str = "", only: str = _NO_LOOP) -> str:
    """The chosen resource's increase of a workload counter, per second."""
    return f"sum{by and f' by ({by}) '}(rate({metric}{{{only}, {_CHOSEN}}}[$__rate_interval]))"


def ratio(part: str, whole: str) -> str:
    """A quotient that leaves a gap, not a NaN, where nothing happened."""
    return f"{part} / ({whole} > 0)"


def build_variables(kind: str, title: str, counter: str) -> list[Any]:
    """Lists resources by status and by a `counter` of theirs, since `cil run` has only that."""
    series = f'__name__=~"cil_resource_phase|{counter}", kind=~"{kind}|"'
    return [
        build_variable("namespace", "Namespace", f"{{{series}}}"),
        build_variable("name", title, f'{{{series}, namespace="$namespace"}}'),
    ]


def build_status(kind: str) -> list[Any]:
    """A line of figures from the resource's status."""
    return [
        build_phase(_status("phase", kind)),
        build_word(
            "Reason",
            "Why the resource is in this phase. `kubectl describe` has the message.",
            _status("reason", kind),
            "reason",
            width=8,
        ),
        build_figure(
            "Progress",
            "The share of the work that is done.",
            f"max({_status('progress_ratio', kind)})",
            unit="percentunit",
        ),
        build_figure(
            "Attempts",
            "Attempts started, those after a suspension or an eviction included.",
            f"max({_status('attempts', kind)})",
        ),
        build_figure(
            "Failures",
            "Attempts that failed. Evictions, preemptions and suspensions don't count.",
            f"max({_status('failures', kind)})",
            red_from=1,
        ),
    ]


def build_silence(kind: str, width: int) -> Any:
    return build_graph(
        "Time since progress",
        "An attempt is restarted when this reaches `spec.deadlines.stallSeconds`.",
        {"since progress": f"max({_status('progress_age_seconds', kind)})"},
        unit="s",
        width=width,
    )


def _status(metric: str, kind: str) -> str:
    # A dataset and a run may have the same name.
    return f'cil_resource_{metric}{{kind="{kind}", {_CHOSEN}}}'
