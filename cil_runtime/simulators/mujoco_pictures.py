"""Pictures of a MuJoCo model. Importing this loads no MuJoCo, so that checking a spec is quick."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators.appearance import Appearance


def render_mujoco(
    model: Any,
    data: Any,
    size: int,
    camera: str | int = -1,
    appearance: Appearance | None = None,
    hidden: Sequence[int] = (),
) -> NDArray[np.uint8]:
    """RGB `[size, size, 3]` from a camera of the model, by name or index. -1 is the free camera.

    Geoms of the `hidden` groups are left out.
    """
    from cil_runtime.simulators.mujoco_render import painter

    return painter().paint(model, data, size, camera, appearance, hidden)


def mujoco_cameras(model: Any) -> list[str]:
    """The names of a model's cameras."""
    return [name for index in range(model.ncam) if (name := model.camera(index).name)]
