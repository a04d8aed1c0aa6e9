"""Domain randomisation for MuJoCo: physics, observation noise and looks, drawn for each scene."""

import copy
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat

from cil_runtime.api.base import Struct

# Each draws from a stream of its own, so that turning one on changes neither the others nor the
# scene's placement.
_MASS, _FRICTION, _DEVIATION, _NOISE = range(1, 5)

LOOKS = frozenset({"lighting", "colours", "cameraPosition", "cameraAngle"})
"""The options that change nothing but pictures."""

_MASS_ARRAYS = ("body_mass", "body_inertia")
# What MuJoCo's compiler derives from the masses.
_DERIVED_ARRAYS = (
    *("body_subtreemass", "body_invweight0", "dof_invweight0", "dof_M0"),
    *("tendon_invweight0", "actuator_acc0"),
)


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("must be [low, high], with the lower number first")
    return bounds


_Factors = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(_ordered)]
_Deviations = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], AfterValidator(_ordered)]


class Randomization(Struct):
    """The option `randomize`. A scene draws uniformly from each range, or within each limit."""

    mass: _Factors = (1.0, 1.0)
    """A factor on each body's mass and inertia, drawn for each body."""
    friction: _Factors = (1.0, 1.0)
    """One factor on the friction of all contacts."""
    observation_noise: _Deviations = (0.0, 0.0)
    """The standard deviation of the Gaussian noise on what the policy observes."""
    lighting: float = Field(default=0, ge=0, le=1)
    """The most by which each light dims or brightens, as a share. Lights also turn."""
    colours: float = Field(default=0, ge=0, le=1)
    """The most by which the red, green and blue of each geom and material change, out of 1."""
    camera_position: float = Field(default=0, ge=0, le=10)
    """The most by which each camera moves along each axis, in metres."""
    camera_angle: float = Field(default=0, ge=0, le=90)
    """The most by which each camera turns about each axis, in degrees."""

    @property
    def changes_model(self) -> bool:
        return self.mass != (1.0, 1.0) or self.friction != (1.0, 1.0)

    @property
    def adds_noise(self) -> bool:
        return self.observation_noise[1] > 0

    def noise(self, seed: int, time: float, size: int) -> NDArray[np.float64]:
        """The noise in a scene at a simulated time.

        It needs no place in a snapshot, and all candidates of a group meet the same noise.
        """
        deviation = stream(seed, _DEVIATION).uniform(*self.observation_noise)
        microseconds = round(abs(time) * 1e6)
        return stream(seed, _NOISE, microseconds).normal(0.0, deviation, size)


class ModelRandomizer:
    """Writes a scene's masses and friction into a model, starting from those it has now."""

    def __init__(self, model: Any, settings: Randomization) -> None:
        import mujoco

        self._settings = settings
        # `mj_setConst` also rewrites welds and the default camera, so it runs on a copy.
        self._scratch = copy.copy(model)
        self._data = mujoco.MjData(self._scratch)
        self._set_constants = mujoco.mj_setConst
        self._original = {
            name: getattr(model, name).copy()
            for name in (*_MASS_ARRAYS, "geom_friction", "pair_friction")
        }

    def arrays(self, model: Any) -> list[NDArray[np.float64]]:
        """The arrays of `model` that `apply` writes."""
        return [getattr(model, name) for name in (*self._original, *_DERIVED_ARRAYS)]

    def apply(self, model: Any, seed: int) -> None:
        scratch, original = self._scratch, self._original
        factors = stream(seed, _MASS).uniform(*self._settings.mass, scratch.nbody)
        scratch.body_mass[:] = original["body_mass"] * factors
        scratch.body_inertia[:] = original["body_inertia"] * factors[:, None]
        # A contact takes the larger friction of its two geoms, so separate factors would bias it.
        factor = stream(seed, _FRICTION).uniform(*self._settings.friction)
        scratch.geom_friction[:] = original["geom_friction"] * factor
        scratch.pair_friction[:] = original["pair_friction"] * factor
        self._set_constants(scratch, self._data)
        for target, source in zip(self.arrays(model), self.arrays(scratch), strict=True):
            target[:] = source


def stream(seed: int, *key: int) -> np.random.Generator:
    """A scene's generator for one purpose."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
