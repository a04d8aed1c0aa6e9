"""`cil export`: a policy or a dataset in another tool's format."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.cli.options import EndpointUrl, Region
from cil_runtime.cli.output import prints_to_stderr, writing


def export(
    uri: Annotated[
        str, typer.Argument(help="A run, a loop or a policy folder; or a dataset.", metavar="URI")
    ],
    to: Annotated[
        Literal["onnx", "lerobot"],
        typer.Option("--format", help="onnx for a policy, or lerobot for a dataset."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The file or folder to write.", metavar="PATH")
    ],
    branches: Annotated[
        bool, typer.Option("--branches", help="Add each group's winning branch as an episode.")
    ] = False,
    endpoint_url: EndpointUrl = None,
    region: Region = None,
) -> None:
    """Write a policy as an ONNX file, or a dataset as a LeRobot folder."""
    location = Location(uri=uri, endpoint_url=endpoint_url, region=region)
    if branches and to == "onnx":
        raise CilError(Reason.INVALID_SETTINGS, "--branches is for --format lerobot")
    with prints_to_stderr():
        if to == "onnx":
            _export_policy(location, output)
        else:
            _export_dataset(location, output, branches)


def _export_dataset(location: Location, output: Path, branches: bool) -> None:
    from cil_runtime.datasets import open_dataset
    from cil_runtime.exports.lerobot_episodes import write_lerobot

    if output.is_file() or any(output.glob("*")):
        raise CilError(Reason.INVALID_SETTINGS, f"{output} is in use; name a new or empty folder")
    dataset = open_dataset(location)
    with _whole_or_nothing(output) as draft:
        write_lerobot(dataset, draft, branches=branches)


def _export_policy(location: Location, output: Path) -> None:
    from cil_runtime.exports.onnx_file import write_onnx
    from cil_runtime.model import load_policy

    if output.is_dir():
        raise CilError(Reason.INVALID_SETTINGS, f"{output} is a folder; name a file")
    policy = load_policy(location)
    with _whole_or_nothing(output) as draft:
        write_onnx(policy, draft)


@contextmanager
def _whole_or_nothing(output: Path) -> Iterator[Path]:
    """A path to write, which takes the place of `output` if nothing goes wrong."""
    with writing(output), tempfile.TemporaryDirectory(prefix=".cil-", dir=output.parent) as folder:
        yield Path(folder, "draft")
        Path(folder, "draft").replace(output)
