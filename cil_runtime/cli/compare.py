"""`cil compare`: one table of runs, with seeds pooled."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from cil_runtime.api.location import Location
from cil_runtime.cli.options import AsJson, EndpointUrl, Region
from cil_runtime.cli.output import print_table, write_file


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
    from cil_runtime.runs.record import open_run
    from cil_runtime.storage.best_round import resolve_run
    from cil_runtime.visual.pooling import NamedRun, compare_runs, describe_settings

    runs = []
    for uri in uris:
        location = Location(uri=uri, endpoint_url=endpoint_url, region=region)
        run, loop = resolve_run(location)
        runs.append(NamedRun(location.uri, open_run(run).record, loop))
    comparison = compare_runs(runs, ignore or ())
    if output:
        from cil_runtime.visual.comparison import comparison_page

        write_file(output, comparison_page(comparison, runs).encode())
    if as_json:
        print(json.dumps(comparison, indent=2))
    else:
        print_table("runs", ((row["name"], row) for row in comparison["rows"]))
        for row in comparison["rows"]:
            if row["settings"]:
                print(f"\n{row['name']}", *describe_settings(row), sep="\n  ")
    for warning in comparison["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
