"""`cil check-simulator`: tells a plug-in's author whether the simulator keeps its promises."""

import re
from typing import Annotated

import typer

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.cli.options import parse_simulator_options
from cil_runtime.cli.output import prints_to_stderr


def check_simulator(
    name: Annotated[str, typer.Argument(help="A simulator's name, or a path module:Class.")],
    task: Annotated[
        list[str] | None, typer.Option(help="A task or suite; repeatable. Unset, every task.")
    ] = None,
    options: Annotated[
        str, typer.Option(help="spec.simulator.options, as a JSON object.", metavar="JSON")
    ] = "{}",
    scenes: Annotated[int, typer.Option(min=1, help="Scenes played for each task.")] = 3,
    frames: Annotated[int, typer.Option(min=1, help="The most decisions in a scene.")] = 30,
) -> None:
    """Check that a simulator's snapshots are complete and its outputs match its schema."""
    from cil_runtime.simulators import check

    settings = parse_simulator_options(options)
    results = check.check_simulator(name, settings, task or (), scenes=scenes, frames=frames)
    failed, shown = [], set()
    while True:
        with prints_to_stderr():
            result = next(results, None)
        if result is None:
            break
        if result.problem:
            failed.append(result.task)
            typer.echo(f"FAILED {result.task}: {result.problem}")
            # Messages about one line of code differ in the values and addresses that they quote.
            place = tuple(re.findall(r'File ".*", line \d+', result.traceback or ""))
            if result.traceback and place not in shown:
                shown.add(place)
                typer.echo(result.traceback, err=True, nl=False)
        else:
            typer.echo(f"ok     {result.task}: {result.snapshots} snapshots replay bit for bit")
            typer.echo(f"       {result.restoring}")
    if failed:
        raise CilError(Reason.SIMULATOR_FAILED, f"{name} failed its check on {', '.join(failed)}")
