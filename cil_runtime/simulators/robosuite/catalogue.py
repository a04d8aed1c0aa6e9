"""The robosuite simulator's options, and the environments that they make."""

import copy
import inspect
import logging
import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator
from pydantic import ConfigDict, Field

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators.options import SimulatorOptions

# cil draws the pictures, keeps the time and seeds each scene.
_OVERRIDDEN = {
    "has_renderer": False,
    "has_offscreen_renderer": False,
    "use_camera_obs": False,
    "ignore_done": True,
    "hard_reset": False,
}


class RobosuiteOptions(SimulatorOptions):
    """`spec.simulator.options` for robosuite. Any other is an argument of `robosuite.make`."""

    model_config = ConfigDict(extra="allow")

    imports: tuple[str, ...] = ()
    """Modules that define environments, robots or grippers when they are imported."""
    models: int = Field(default=8, ge=1)
    """How many times a task's model is built, each with its own draw of object sizes."""
    expert: str | None = None
    """`module:function`, from robosuite's observation to its action."""
    success_reward: float | None = None
    """What each step scores from success on. Unset, twice `reward_scale`."""
    instructions: tuple[str, ...] = ()
    """Wordings of what is to be done."""
    tasks: tuple[str, ...] = ()
    """Those of `spec.tasks`."""

    @property
    def arguments(self) -> dict[str, Any]:
        return copy.deepcopy(self.model_extra or {})


def environments(settings: RobosuiteOptions) -> dict[str, Any]:
    """The classes that `robosuite.make` knows, by name."""
    # It reports each optional package that is missing, and each file that it reads.
    logging.getLogger("robosuite_logs").addFilter(_is_error)
    # Importing it sets MUJOCO_GL to EGL, which a machine with no GPU seldom has.
    with patch.dict(os.environ):
        from robosuite.environments.base import REGISTERED_ENVS
    for module in settings.imports:
        try:
            import_module(module)
        except (ImportError, TypeError, ValueError) as error:
            message = f"spec.simulator.options.imports: can't load {module!r}: {error}"
            raise CilError(Reason.INVALID_SETTINGS, message) from error
    return dict(REGISTERED_ENVS)


def make(settings: RobosuiteOptions, task: str) -> Any:
    """An environment that keeps its model when it is reset."""
    kind, arguments = environments(settings)[task], settings.arguments
    two_arms = any(base.__name__ == "TwoArmEnv" for base in kind.__mro__)
    robots = arguments.setdefault("robots", ["Panda"] * (1 + two_arms))
    try:
        if isinstance(name := arguments.get("controller_configs"), str):
            names = [robots] if isinstance(robots, str) else robots
            arguments["controller_configs"] = [_controller(name, robot) for robot in names]
        arguments.pop("seed", None)
        takes = inspect.signature(kind).parameters
        if not any(
            each.name == "reward_shaping" or each.kind is each.VAR_KEYWORD
            for each in takes.values()
        ):
            # A loop asks for it, and a task may have only one reward.
            arguments.pop("reward_shaping", None)
        return kind(**arguments | _OVERRIDDEN)
    except (AssertionError, LookupError, OSError, TypeError, ValueError) as error:
        message = f"robosuite can't make {task} of them: {type(error).__name__}: {error}"
        raise CilError(Reason.INVALID_SETTINGS, f"spec.simulator.options: {message}") from error


class Chance(np.random.Generator):
    """All that one environment draws from, whether it asks NumPy or `random` or has a generator."""

    def choice(self, a: Any, *others: Any, **named: Any) -> Any:
        return super().choice(_in_order(a), *others, **named)

    @contextmanager
    def behind_numpy(self) -> Iterator[None]:
        """`np.random`'s functions draw from it."""
        before = get_bit_generator()
        set_bit_generator(self.bit_generator)
        try:
            yield
        finally:
            set_bit_generator(before)

    @contextmanager
    def seeded(self, *seed: int) -> Iterator[None]:
        """Start it afresh. A generator that is made with no seed meanwhile is this one."""
        self.bit_generator.state = np.random.PCG64(seed).state
        make_generator, choose, before = np.random.default_rng, random.choice, random.getstate()

        def default_rng(seed: Any = None) -> np.random.Generator:
            return self if seed is None else make_generator(seed)

        random.seed(int(self.integers(2**63)))
        try:
            with (
                self.behind_numpy(),
                patch.object(np.random, "default_rng", default_rng),
                patch.object(random, "choice", lambda among: choose(_in_order(among))),
            ):
                yield
        finally:
            random.setstate(before)


def _in_order(among: Any) -> Any:
    """robosuite picks an object from a set of names, whose order differs between processes."""
    names = isinstance(among, list) and all(isinstance(each, str) for each in among)
    return sorted(among) if names else among


def _controller(name: str, robot: str) -> Any:
    """A composite controller's name or file, or the name of a controller for each arm."""
    from robosuite import controllers

    if name not in controllers.ALL_PART_CONTROLLERS:
        return controllers.load_composite_controller_config(controller=name, robot=robot)
    whole = controllers.load_composite_controller_config(robot=robot)
    for arm in whole["body_parts"].keys() & {"left", "right"}:
        part = controllers.load_part_controller_config(default_controller=name)
        whole["body_parts"][arm] = {**part, "gripper": {"type": "GRIP"}}
    return whole


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR
