"""`cil inspect`: describes a stored dataset or run."""

import json
from typing import Annotated

import typer

from cil_runtime.api.location import Location
from cil_runtime.cli.options import AsJson, EndpointUrl, Region


def inspect(
    uri: Annotated[str, typer.Argument(help="The storage.uri of a dataset or a run.")],
    as_json: AsJson = False,
    endpoint_url: EndpointUrl = None,
    region: Region = None,
) -> None:
    """Describe a dataset or a run: what it holds, how good it is, and where it came from."""
    from cil_runtime.cli.descriptions import describe_dataset, describe_run, print_description
    from cil_runtime.cli.stored import open_stored
    from cil_runtime.datasets import Dataset

    stored = open_stored(Location(uri=uri, endpoint_url=endpoint_url, region=region))
    facts = describe_dataset(stored) if isinstance(stored, Dataset) else describe_run(stored)
    if as_json:
        typer.echo(json.dumps(facts, indent=2))
    else:
        print_description(facts)
