"""`cil compare`: one table of runs, with seeds pooled."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cil_runtime.api.location import Location
from cil_runtime.cli.options import AsJson, EndpointUrl, Region
from cil_runtime.cli.report import write_page

if TYPE_CHECKING:
    from cil_runtime.visual.pooling import Comparison, NamedRun


def compare(
    uris: Annotated[
        list[str], typer.Argument(help="The storage uris of runs or loops.", metavar="URI...")
    ],
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            help="Also pool runs that differ in this setting, such as datasets; repeatable.",
            metavar="SETTING",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Also write a report.", metavar="FILE.html", dir_okay=False
        ),
    ] = None,
    endpoint_url: EndpointUrl = None,
    region: Region = None,
    as_json: AsJson = False,
) -> None:
    """Compare the evaluations of runs or loops. Those that differ only in seed share a row."""
    from cil_runtime.visual.pooling import compare_runs

    runs = [_open(Location(uri=uri, endpoint_url=endpoint_url, region=region)) for uri in uris]
    comparison = compare_runs(runs, ignore or ())
    if output:
        from cil_runtime.visual.comparison import comparison_page

        write_page(comparison_page(comparison, runs), output)
    if as_json:
        print(comparison.model_dump_json(indent=2, exclude_none=True))
    else:
        _print_table(comparison)
    for warning in comparison.warnings:
        print(f"warning: {warning}", file=sys.stderr)


def _open(location: Location) -> "NamedRun":
    from cil_runtime.runs.record import open_run
    from cil_runtime.storage.best_round import resolve_run
    from cil_runtime.visual.pooling import NamedRun

    run, loop = resolve_run(location)
    return NamedRun(location.uri, open_run(run).record, loop)


def _print_table(comparison: "Comparison") -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from cil_runtime.visual.pooling import describe_settings

    rates = ("success", "expert") if comparison.has_success else ()
    figures = (Column(name, no_wrap=True) for name in ("seeds", *rates, "return"))
    table = Table(Column("runs", overflow="fold"), *figures, box=None)
    for row in comparison.rows:
        cells = {
            "success": _cell(row.success_rate, row.success_interval, ".0%"),
            "expert": _cell(row.expert_success_rate, None, ".0%"),
        }
        largest = max(map(abs, row.return_interval or [row.mean_return]))
        precision = ".0f" if largest >= 100 else ".3g"
        table.add_row(
            row.name,
            str(row.seeds),
            *(cells[name] for name in rates),
            _cell(row.mean_return, row.return_interval, precision),
        )
    Console(markup=False, emoji=False, highlight=False).print(table)
    for row in comparison.rows:
        if row.settings:
            print(f"\n {row.name}", *describe_settings(row.settings), sep="\n   ")


def _cell(value: float | None, interval: list[float] | None, form: str) -> str:
    if value is None:
        return "-"
    return f"{value:{form}}" + (
        f" ({interval[0]:{form}} to {interval[1]:{form}})" if interval else ""
    )
