"""Pictures of a MuJoCo state, drawn off screen and without disturbing the simulation."""

import atexit
import copy
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators.appearance import Appearance
from cil_runtime.simulators.mujoco_meshes import thin_meshes

_MAX_GEOMS = 10_000
# The side of the cubes in which meshes are thinned, in pixels of a view as wide as `stat.extent`.
_CELL_PIXELS = 2.0
# Smoothing edges takes more than half of the time, and policies learn without it.
_LARGEST_UNSMOOTHED = 128
# All of mj_fwdPosition that shows in a picture.
_STAGES = (
    *(mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight),
    *(mujoco.mj_flex, mujoco.mj_tendon),
)


@cache
def painter() -> "_Painter":
    return _Painter()


class _Painter:
    """One GL context, holding the last model's textures: uploading them outweighs drawing."""

    def __init__(self) -> None:
        self._gl = _open_gl_context()
        atexit.register(self._release)
        self._model: Any = None
        self._contexts: dict[int, Any] = {}

    def paint(
        self,
        model: Any,
        data: Any,
        size: int,
        camera: str | int,
        appearance: Appearance | None,
        hidden: Sequence[int],
    ) -> NDArray[np.uint8]:
        self._gl.make_current()
        if model is not self._model:
            self._load(model)
        view = mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(model, view)
        if camera != -1:
            view.type = mujoco.mjtCamera.mjCAMERA_FIXED
            view.fixedcamid = model.camera(camera).id
        everything, option = mujoco.mjtCatBit.mjCAT_ALL, mujoco.MjvOption()
        option.geomgroup[list(hidden)] = 0
        with appearance.applied_to(model) if appearance else nullcontext():
            placed = self._placed(model, data)
            mujoco.mjv_updateScene(model, placed, option, None, view, everything, self._scene)
        if appearance:
            appearance.move_camera(self._scene, view.fixedcamid if camera != -1 else -1)
        context, frame = self._context_for(size), mujoco.MjrRect(0, 0, size, size)
        image = np.empty((size, size, 3), np.uint8)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        mujoco.mjr_render(frame, self._scene, context)
        mujoco.mjr_readPixels(image, None, frame, context)
        return np.ascontiguousarray(image[::-1])

    def _placed(self, model: Any, data: Any) -> Any:
        """A restored state has stale positions, and refreshing them could alter outcomes."""
        spare = self._spare
        for name in ("qpos", "mocap_pos", "mocap_quat"):
            getattr(spare, name)[:] = getattr(data, name)
        for stage in _STAGES:
            stage(model, spare)
        return spare

    def _release(self) -> None:
        """Any later, the GL context's destructor finds its module gone and prints a traceback."""
        self._contexts.clear()
        self._gl.free()

    def _context_for(self, size: int) -> Any:
        if size not in self._contexts:
            drawn = copy.copy(self._model)
            thin_meshes(drawn, _CELL_PIXELS * drawn.stat.extent / size)
            quality = drawn.vis.quality
            quality.shadowsize = 0
            if size <= _LARGEST_UNSMOOTHED:
                quality.offsamples = 0
            quality.numslices = min(quality.numslices, max(size // 8, 12))
            quality.numstacks = min(quality.numstacks, max(size // 16, 6))
            drawn.vis.global_.offwidth = drawn.vis.global_.offheight = size
            self._contexts[size] = mujoco.MjrContext(drawn, mujoco.mjtFontScale.mjFONTSCALE_100)
        return self._contexts[size]

    def _load(self, model: Any) -> None:
        while self._contexts:
            self._contexts.popitem()[1].free()
        self._spare = mujoco.MjData(model)
        self._scene = mujoco.MjvScene(model, _MAX_GEOMS)
        # These two take most of a software renderer's time.
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        self._model = model


def _open_gl_context() -> Any:
    """The context that MUJOCO_GL names. On Linux the default is OSMesa, which needs no display."""
    try:
        if sys.platform == "linux" and not os.environ.get("MUJOCO_GL"):
            from mujoco.osmesa import GLContext, osmesa

            # PyOpenGL imports without the library, and leaves its functions false.
            if not osmesa.OSMesaCreateContextExt:
                raise OSError("OSMesa was not found")
        elif os.environ.get("MUJOCO_GL") == "egl":
            # Importing robosuite sets this, after MuJoCo has made its own choice.
            from mujoco.egl import GLContext
        else:
            from mujoco import GLContext
        context = GLContext(1, 1)
    # Older releases of PyOpenGL report a missing library as an AttributeError.
    except (AttributeError, ImportError, OSError, RuntimeError) as error:
        raise CilError(
            Reason.MISSING_EXTRA,
            "pictures of MuJoCo need a GL library; install OSMesa (Debian: apt install libosmesa6)",
        ) from error
    if os.environ.get("MUJOCO_GL") == "egl" and not os.environ.get("LIBGL_ALWAYS_SOFTWARE"):
        _require_gpu(context)
    return context


def _require_gpu(context: Any) -> None:
    """Where no GPU's driver offers EGL, Mesa silently draws on the CPU."""
    from OpenGL import GL

    context.make_current()
    renderer = GL.glGetString(GL.GL_RENDERER).decode()
    if any(name in renderer for name in ("llvmpipe", "softpipe", "swrast")):
        context.free()
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"MUJOCO_GL=egl found no GPU driver with EGL, only {renderer}; use a GPU whose driver "
            "has the graphics capability, or set MUJOCO_GL=osmesa to draw on the CPU",
        )
