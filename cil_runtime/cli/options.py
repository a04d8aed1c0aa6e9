"""The arguments and options that several commands share."""

from typing import Annotated

import typer
from pydantic import JsonValue, TypeAdapter, ValidationError

from cil_runtime.api.errors import CilError, Reason, describe

EndpointUrl = Annotated[
    str | None, typer.Option(help="The address of an S3-compatible store.", metavar="URL")
]
Region = Annotated[str | None, typer.Option(help="The bucket's region.", metavar="NAME")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Files = Annotated[
    list[str],
    typer.Argument(help="YAML or JSON files, folders of them, or - for standard input."),
]


def parse_simulator_options(text: str) -> dict[str, JsonValue]:
    """The value of `--options`, a JSON object."""
    try:
        return TypeAdapter(dict[str, JsonValue]).validate_json(text)
    except ValidationError as error:
        message = f"--options: {describe(error.errors()[0])}"
        raise CilError(Reason.INVALID_SETTINGS, message) from None
