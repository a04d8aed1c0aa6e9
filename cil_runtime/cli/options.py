"""The options that every command taking a URI shares."""

from typing import Annotated

import typer

EndpointUrl = Annotated[
    str | None, typer.Option(help="The address of an S3-compatible store.", metavar="URL")
]
Region = Annotated[str | None, typer.Option(help="The bucket's region.", metavar="NAME")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
