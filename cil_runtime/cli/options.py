"""The arguments and options that several commands share."""

from typing import Annotated

import typer

EndpointUrl = Annotated[
    str | None, typer.Option(help="The address of an S3-compatible store.", metavar="URL")
]
Region = Annotated[str | None, typer.Option(help="The bucket's region.", metavar="NAME")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Files = Annotated[
    list[str],
    typer.Argument(help="YAML or JSON files, folders of them, or - for standard input."),
]
