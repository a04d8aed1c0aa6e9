"""Random lighting, colours and camera poses for MuJoCo, which change a scene's pictures only."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators.randomization import Randomization, stream

_LIGHTING, _COLOURS, _CAMERA = range(5, 8)


@dataclass(frozen=True)
class Appearance:
    """How one scene looks."""

    settings: Randomization
    seed: int

    @contextmanager
    def applied_to(self, model: Any) -> Iterator[None]:
        """The model has the scene's lights and colours for as long as the block lasts."""
        changes = [*self._lights(model), *self._colours(model)]
        originals = [array.copy() for array, _ in changes]
        try:
            for array, values in changes:
                array[:] = values
            yield
        finally:
            for (array, _), values in zip(changes, originals, strict=True):
                array[:] = values

    def move_camera(self, scene: Any, camera: int) -> None:
        """Shift and turn the eyes of an `MjvScene`. Each camera of the model has its own draw."""
        if not (self.settings.camera_position or self.settings.camera_angle):
            return
        from scipy.spatial.transform import Rotation

        shift, turn = stream(self.seed, _CAMERA, camera + 1).uniform(-1, 1, (2, 3))
        rotation = Rotation.from_rotvec(turn * self.settings.camera_angle, degrees=True).as_matrix()
        for eye in scene.camera:
            eye.pos += shift * self.settings.camera_position
            eye.forward, eye.up = rotation @ eye.forward, rotation @ eye.up

    def _lights(self, model: Any) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        if amount := self.settings.lighting:
            rng, head = stream(self.seed, _LIGHTING), model.vis.headlight
            for colour in (head.ambient, head.diffuse, model.light_diffuse):
                yield colour, colour * (1 + amount * rng.uniform(-1, 1, (*colour.shape[:-1], 1)))
            aim = model.light_dir + amount * rng.uniform(-0.5, 0.5, model.light_dir.shape)
            yield model.light_dir, aim / np.linalg.norm(aim, axis=1, keepdims=True)

    def _colours(self, model: Any) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        if amount := self.settings.colours:
            rng = stream(self.seed, _COLOURS)
            for rgba in (model.geom_rgba, model.mat_rgba):
                change = amount * rng.uniform(-1, 1, (len(rgba), 3))
                if rgba.size and np.shares_memory(rgba, model.geom_rgba):
                    # A geom shows its material's colour only while its own is the default.
                    change[(model.geom_matid >= 0) & (rgba == (0.5, 0.5, 0.5, 1)).all(1)] = 0
                yield rgba[:, :3], (rgba[:, :3] + change).clip(0, 1)
