"""Where the hand, the object and the goal appear in the default camera's picture."""

from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators.metaworld.features import GOAL, OBJECT


def landmarks_of(model: Any, readings: NDArray[np.float64]) -> NDArray[np.float64]:
    view = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, view)
    azimuth, elevation = np.radians([view.azimuth, view.elevation])
    level = np.array([np.cos(azimuth), np.sin(azimuth)])
    ahead = np.append(np.cos(elevation) * level, np.sin(elevation))
    up = np.append(-np.sin(elevation) * level, np.cos(elevation))
    eye = view.lookat - view.distance * ahead
    rays = np.stack([readings[:3], readings[OBJECT], readings[GOAL]]) - eye
    half_height = (rays @ ahead) * np.tan(np.radians(model.vis.global_.fovy) / 2)
    across = np.column_stack([-rays @ up, rays @ np.cross(ahead, up)])
    return np.asarray(0.5 + across / (2 * half_height[:, None]))
