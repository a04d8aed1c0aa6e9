"""`cil diagnose`: where each of a policy's failed episodes was lost, and what saves it."""

import json
from pathlib import Path
from typing import Annotated

import typer

from cil_runtime.cli.extras import require_extra
from cil_runtime.cli.options import AsJson, EndpointUrl, Region, parse_simulator_options
from cil_runtime.cli.output import print_table, prints_to_stderr, write_file
from cil_runtime.cli.playing import AnyPolicy, progress_bar
from cil_runtime.visual.tables import diagnosis_sentences, failure_rows


def diagnose(
    policy: AnyPolicy,
    simulator: Annotated[
        str | None, typer.Option(help="Unset, the policy's own, or gymnasium.", metavar="NAME")
    ] = None,
    task: Annotated[
        str | None, typer.Option(help="Unset, the one that the policy learned.", metavar="ID")
    ] = None,
    options: Annotated[
        str | None, typer.Option(help="The simulator's options.", metavar="JSON")
    ] = None,
    episodes: Annotated[int, typer.Option(min=1, max=100_000, help="Episodes to play.")] = 20,
    seed: Annotated[
        int, typer.Option(min=0, max=2**31 - 1, help="The first episode's; the rest count on.")
    ] = 0,
    max_steps: Annotated[
        int | None, typer.Option(min=1, max=100_000, help="Simulator steps in an episode.")
    ] = None,
    samples: Annotated[
        int, typer.Option(min=0, max=1000, help="Samples for the headroom. 0 leaves it out.")
    ] = 4,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Processes. Unset, one for each core.")
    ] = None,
    ray_address: Annotated[
        str | None, typer.Option(help="Search on this Ray cluster.", metavar="HOST:PORT")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Write a page with films.", metavar="FILE.html", dir_okay=False
        ),
    ] = None,
    endpoint_url: EndpointUrl = None,
    region: Region = None,
    as_json: AsJson = False,
) -> None:
    """Find the last step from which each failed episode could be saved, and a rescue."""
    from cil_runtime import diagnosis
    from cil_runtime.outside import source_of

    for extra, is_needed in (("report", output), ("ray", ray_address)):
        if is_needed:
            require_extra(extra)
    with prints_to_stderr(), progress_bar("searching") as progress:
        found = diagnosis.diagnose(
            source_of(policy, endpoint_url=endpoint_url, region=region),
            task,
            episodes=episodes,
            seed=seed,
            simulator=simulator,
            options=None if options is None else parse_simulator_options(options),
            max_steps=max_steps,
            samples=samples,
            workers=workers,
            ray_address=ray_address,
            progress=progress,
        )
    facts = found.to_json()
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        if found.failures:
            print_table("seed", failure_rows(facts))
        print(*diagnosis_sentences(facts), sep="\n")
    if output:
        with prints_to_stderr():
            from cil_runtime.visual.diagnosis import diagnosis_page

            page = diagnosis_page(found)
        write_file(output, page.encode())
