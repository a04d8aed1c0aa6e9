"""`cil run`."""

import json
from typing import Annotated

import typer

from cil_runtime.cli.extras import require_extra
from cil_runtime.cli.manifests.ordering import in_dependency_order
from cil_runtime.cli.manifests.reading import read_manifests
from cil_runtime.cli.options import AsJson, Files
from cil_runtime.cli.output import prints_to_stderr
from cil_runtime.cli.variants import variants


def run(
    files: Files,
    as_json: AsJson = False,
    ray_address: Annotated[
        str | None, typer.Option(help="Generate on this Ray cluster.", metavar="HOST:PORT")
    ] = None,
    metrics_port: Annotated[
        int | None,
        typer.Option(help="Serve /metrics on loopback.", min=1, max=65535, metavar="PORT"),
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(help="Repeat with this many seeds.", min=1, metavar="N")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", help="Change a field; repeatable.", metavar="spec.PATH=VALUE"),
    ] = None,
) -> None:
    """Run resources on this machine, in dependency order, resuming what is stored."""
    from cil_runtime.cli.local.runner import LocalRunner
    from cil_runtime.cli.local.summary import summarise

    manifests = read_manifests(files)
    repeats = variants(manifests, settings or (), seeds) if seeds or settings else [manifests]
    steps = [step for each in repeats for step in in_dependency_order(each, complete=True)]
    require_extra("learn")
    if ray_address:
        require_extra("ray")
    runner = LocalRunner(steps, ray_address=ray_address)
    if metrics_port:
        runner.serve_metrics(metrics_port)
    try:
        with prints_to_stderr():
            runner.run()
    finally:
        run = {step.manifest for step in steps}
        resources = [runner.with_status(each) for own in repeats for each in own if each in run]
        if as_json:
            print(json.dumps([resource.to_json() for resource in resources], indent=2))
        else:
            print("".join(map(summarise, resources)), end="")
