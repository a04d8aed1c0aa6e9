"""Starts a simulator to take pictures with, and explains it when none can be taken."""

import logging
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar, cast

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.formats.recipes import SimulatorRecipe
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.simulators.registry import create_simulator
from cil_runtime.visual.page import Pixels

log = logging.getLogger(__name__)
T = TypeVar("T")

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


class Pictures(NamedTuple, Generic[T]):
    """What was taken, or else why nothing was."""

    taken: Sequence[T] = ()
    problem: str | None = None


def take_pictures(
    settings: SimulatorRecipe, tasks: Sequence[str], take: Callable[[Camera], Sequence[T]]
) -> Pictures[T]:
    try:
        simulator = create_simulator(settings.name, settings.options, tasks)
        if not hasattr(simulator, "render"):
            message = f"the simulator {settings.name} has no method render(size)"
            raise CilError(Reason.MISSING_EXTRA, message)
        return Pictures(take(cast(Camera, simulator)))
    except CilError as error:
        if error.reason not in _OF_THIS_MACHINE:
            raise
        log.warning("the report has no pictures: %s", error)
        return Pictures(problem=error.message)
    except Exception as error:
        raise CilError(
            Reason.SIMULATOR_FAILED,
            f"{settings.name} failed while being pictured: {type(error).__name__}: {error}; "
            "--pictures 0 gives the plots alone",
        ) from error
