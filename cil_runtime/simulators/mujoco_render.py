"""Pictures of a MuJoCo state, drawn off screen and without disturbing the simulation."""

import atexit
import copy
import os
import sys
from functools import cache
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason

_MAX_GEOMS = 10_000


@cache
def painter() -> "_Painter":
    return _Painter()


class _Painter:
    """One GL context, holding the last model's textures: uploading them outweighs drawing."""

    def __init__(self) -> None:
        self._gl = _open_gl_context()
        atexit.register(self._release)
        self._model: Any = None
        self._size = 0
        self._context: Any = None

    def paint(self, model: Any, data: Any, size: int, camera: str | int) -> NDArray[np.uint8]:
        self._gl.make_current()
        if model is not self._model or size != self._size:
            self._load(model, size)
        # A restored state has stale positions, and refreshing the original could change outcomes.
        data = copy.copy(data)
        mujoco.mj_fwdPosition(model, data)
        view = mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(model, view)
        if camera != -1:
            view.type = mujoco.mjtCamera.mjCAMERA_FIXED
            view.fixedcamid = model.camera(camera).id
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, view, everything, self._scene)
        frame = mujoco.MjrRect(0, 0, size, size)
        image = np.empty((size, size, 3), np.uint8)
        mujoco.mjr_render(frame, self._scene, self._context)
        mujoco.mjr_readPixels(image, None, frame, self._context)
        return np.ascontiguousarray(image[::-1])

    def _release(self) -> None:
        """Any later, the GL context's destructor finds its module gone and prints a traceback."""
        self._context = None
        self._gl = None

    def _load(self, model: Any, size: int) -> None:
        if self._context is not None:
            self._context.free()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_resizeOffscreen(size, size, self._context)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._scene = mujoco.MjvScene(model, _MAX_GEOMS)
        # These two take most of a software renderer's time.
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        self._model, self._size = model, size


def _open_gl_context() -> Any:
    """The context that MUJOCO_GL names. On Linux the default is OSMesa, which needs no display."""
    try:
        if sys.platform == "linux" and not os.environ.get("MUJOCO_GL"):
            from mujoco.osmesa import GLContext, osmesa

            # PyOpenGL imports without the library, and leaves its functions false.
            if not osmesa.OSMesaCreateContextExt:
                raise OSError("OSMesa was not found")
        else:
            from mujoco import GLContext
        return GLContext(1, 1)
    # Older releases of PyOpenGL report a missing library as an AttributeError.
    except (AttributeError, ImportError, OSError, RuntimeError) as error:
        raise CilError(
            Reason.MISSING_EXTRA,
            "pictures of MuJoCo need a GL library; install OSMesa (Debian: apt install libosmesa6)",
        ) from error
