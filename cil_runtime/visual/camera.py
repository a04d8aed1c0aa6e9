"""Starts a simulator to take pictures with, and explains it when none can be taken."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol, cast

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.formats.recipes import SimulatorRecipe
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.simulators.registry import create_simulator
from cil_runtime.visual.page import Pixels
from cil_runtime.visual.tables import Facts

log = logging.getLogger(__name__)

# The largest size on the page. A software renderer spends its time on meshes, not pixels.
PICTURE_SIZE = 400

# What this machine lacks costs a page its pictures. Damaged or unreachable data is still an error.
_OF_THIS_MACHINE = {
    Reason.MISSING_EXTRA,
    Reason.INVALID_SETTINGS,
    Reason.NOT_REPRODUCIBLE,
    Reason.SCHEMA_MISMATCH,
}


class Camera(Simulator, Protocol):
    """A simulator that can draw its state."""

    def render(self, size: int) -> Pixels: ...


def open_camera(settings: SimulatorRecipe, tasks: Sequence[str]) -> Camera:
    simulator = create_simulator(settings.name, settings.options, tasks)
    if not getattr(simulator, "render", None):
        message = f"the simulator {settings.name} has no method render(size)"
        raise CilError(Reason.MISSING_EXTRA, message)
    return cast(Camera, simulator)


def take_pictures(simulator: str, pictures: Iterable[Facts]) -> Facts:
    """Runs a generator of pictures. Gives those `taken`, and the `problem` that ended it early."""
    taken: list[Facts] = []
    try:
        with blaming(simulator, "; --pictures 0 gives the plots alone"):
            taken.extend(pictures)
    except CilError as error:
        if error.reason not in _OF_THIS_MACHINE:
            raise
        log.warning("the report has no pictures: %s", error)
        return {"taken": taken, "problem": error.message}
    return {"taken": taken, "problem": None}


@contextmanager
def blaming(simulator: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except CilError:
        raise
    except Exception as error:
        message = f"{simulator} failed while being pictured: {type(error).__name__}: {error}"
        raise CilError(Reason.SIMULATOR_FAILED, message + advice) from error
