"""What the commands that play a policy share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

AnyPolicy = Annotated[
    str,
    typer.Argument(
        help="A cil run, loop or policy folder, a Stable-Baselines3 .zip, a .onnx file, a LeRobot "
        "checkpoint, or module:name of a function or a class.",
        metavar="POLICY",
    ),
]


@contextmanager
def progress_bar(activity: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function that takes how much is done, and of how much."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        row = bar.add_task(activity, total=None)
        yield lambda done, total: bar.update(row, completed=done, total=total)
