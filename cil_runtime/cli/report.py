"""`cil report`: one page of plots and pictures."""

from pathlib import Path
from typing import Annotated

import typer

from cil_runtime.api.location import Location
from cil_runtime.cli.options import EndpointUrl, Region
from cil_runtime.cli.output import prints_to_stderr, write_file


def report(
    uri: Annotated[str, typer.Argument(help="A resource's storage uri.", metavar="URI")],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help="The page to write.", metavar="FILE.html", dir_okay=False
        ),
    ] = Path("report.html"),
    pictures: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=256,
            metavar="N",
            help="How many groups to draw, or episodes to film. 0 starts no simulator.",
        ),
    ] = None,
    endpoint_url: EndpointUrl = None,
    region: Region = None,
) -> None:
    """Write one self-contained page of plots and pictures, for a dataset, a run or a loop."""
    location = Location(uri=uri, endpoint_url=endpoint_url, region=region)
    with prints_to_stderr():
        page = _build_page(location, pictures)
    write_file(output, page.encode())


def _build_page(location: Location, pictures: int | None) -> str:
    from cil_runtime.cli.stored import open_stored
    from cil_runtime.datasets import Dataset
    from cil_runtime.loops.stored import Loop
    from cil_runtime.visual.dataset import dataset_page

    stored = open_stored(location)
    if isinstance(stored, Dataset):
        return dataset_page(stored, pictures)
    # Only a dataset's page needs no torch.
    from cil_runtime.visual.loop import loop_page
    from cil_runtime.visual.run import run_page

    if isinstance(stored, Loop):
        return loop_page(stored, location, pictures)
    return run_page(location, pictures)
