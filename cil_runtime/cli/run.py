"""`cil run`."""

import json
from typing import Annotated

import typer

from cil_runtime.cli.extras import require_extra
from cil_runtime.cli.manifests.ordering import in_dependency_order
from cil_runtime.cli.manifests.reading import read_manifests
from cil_runtime.cli.options import AsJson, Files
from cil_runtime.cli.output import prints_to_stderr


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
) -> None:
    """Run resources on this machine, in dependency order, resuming what is stored."""
    from cil_runtime.cli.local.runner import LocalRunner
    from cil_runtime.cli.local.summary import summarise

    manifests = read_manifests(files)
    steps = in_dependency_order(manifests, complete=True)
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
        as_written = sorted(steps, key=lambda step: manifests.index(step.manifest))
        resources = [runner.with_status(step.manifest) for step in as_written]
        if as_json:
            print(json.dumps([resource.to_json() for resource in resources], indent=2))
        else:
            print("".join(map(summarise, resources)), end="")
