"""Square RGB pictures of a Gymnasium environment."""

import os
from typing import Any

import numpy as np
from gymnasium.error import DependencyNotInstalled
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators.appearance import Appearance
from cil_runtime.simulators.mujoco_pictures import render_mujoco

Pixels = NDArray[np.uint8]


def resized(picture: Pixels, size: int) -> Pixels:
    """In its own proportions, between black bars."""
    from PIL import Image, ImageOps

    return np.asarray(ImageOps.pad(Image.fromarray(picture).convert("RGB"), (size, size)))


def rendered(env: Any, name: str) -> Pixels:
    """Steps are played with no `render_mode`, since some environments then do more in each."""
    core = env.unwrapped
    if "rgb_array" not in core.metadata.get("render_modes", ()):
        raise CilError(Reason.MISSING_EXTRA, f"{name} has no render mode rgb_array")
    # Or pygame looks for a sound card.
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    mode, core.render_mode = core.render_mode, "rgb_array"
    try:
        return np.asarray(core.render(), np.uint8)
    except (DependencyNotInstalled, ImportError) as error:
        raise CilError(Reason.MISSING_EXTRA, f"{name}: {error}") from error
    finally:
        core.render_mode = mode


def painted(core: Any, data: Any, camera: str | None, size: int, appearance: Appearance) -> Pixels:
    # Elsewhere, the first camera is often on the robot.
    outside = data.model.ncam and type(core).__module__.startswith(("gymnasium.", "shimmy."))
    return render_mujoco(data.model, data, size, camera or (0 if outside else -1), appearance)
