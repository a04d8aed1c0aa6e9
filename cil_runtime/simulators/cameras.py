"""Takes pictures with any simulator that can draw."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason, suggestion
from cil_runtime.formats.recipes import CameraRecipe
from cil_runtime.simulators.protocol import Simulator

DEFAULT_CAMERA = "default"
"""The name of the view that `render` draws."""


def camera_names(simulator: Simulator) -> list[str]:
    """The cameras of the scene last `reset`."""
    names = [DEFAULT_CAMERA] if getattr(simulator, "render", None) else []
    if hasattr(simulator, "camera_names"):
        names += simulator.camera_names()
    return list(dict.fromkeys(names))


def require_cameras(simulator: Simulator, cameras: Sequence[CameraRecipe], field: str) -> None:
    """Take a picture with each, in the scene last `reset`, so that a lack of GL shows too."""
    names = camera_names(simulator) if cameras else []
    for camera in cameras:
        if not names:
            message = f"{field}: the simulator can't draw: it has no method render(size)"
            raise CilError(Reason.INVALID_SETTINGS, message)
        if camera.name not in names:
            raise unknown_camera(field, camera.name, names)
        try:
            take_picture(simulator, camera)
        except CilError:
            raise
        except Exception as error:
            message = f"the camera {camera.name!r} failed: {type(error).__name__}: {error}"
            raise CilError(Reason.SIMULATOR_FAILED, message) from error


def unknown_camera(field: str, name: str, known: Iterable[str]) -> CilError:
    known = list(known)
    return CilError(
        Reason.INVALID_SETTINGS,
        f"{field}: there is no camera {name!r}, only {', '.join(known)}{suggestion(name, known)}",
    )


def take_picture(simulator: Simulator, camera: CameraRecipe) -> NDArray[np.uint8]:
    """RGB `[size, size, 3]` of the current state."""
    if camera.name == DEFAULT_CAMERA and getattr(simulator, "render", None):
        picture = cast(Any, simulator).render(camera.size)
    else:
        picture = cast(Any, simulator).render_camera(camera.name, camera.size)
    picture, shape = np.asarray(picture), (camera.size, camera.size, 3)
    if picture.shape != shape or picture.dtype != np.uint8:
        raise CilError(
            Reason.SIMULATOR_FAILED,
            f"the camera {camera.name!r} gave {picture.dtype} {picture.shape}, not uint8 {shape}",
        )
    return picture
