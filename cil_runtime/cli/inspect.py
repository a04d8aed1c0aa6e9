"""`cil inspect`: describes a stored dataset, run or loop."""

import json
from typing import Annotated

import typer

from cil_runtime.api.location import Location
from cil_runtime.cli.options import AsJson, EndpointUrl, Region


def inspect(
    uri: Annotated[str, typer.Argument(help="A resource's storage.uri.")],
    as_json: AsJson = False,
    endpoint_url: EndpointUrl = None,
    region: Region = None,
) -> None:
    """Describe a dataset, a run or a loop: what it holds, how good it is, and its origin."""
    from cil_runtime.cli.descriptions import describe_stored, print_description
    from cil_runtime.cli.stored import open_stored

    stored = open_stored(Location(uri=uri, endpoint_url=endpoint_url, region=region))
    facts = describe_stored(stored)
    if as_json:
        typer.echo(json.dumps(facts, indent=2))
    else:
        print_description(facts)
