"""Puts an environment into the states that robosuite's own tools record."""

from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np
from numpy.typing import NDArray

from cil_runtime.simulators.robosuite.builds import Build

_POSE = ("pos", "quat", "euler", "axisangle", "xyaxes", "zaxis", "fromto")
_ROBOTS = ("robot", "gripper", "mount", "fixed_mount", "mobilebase")


def edits_for(build: Build, recorded: str | None) -> bytes:
    """What gives a build's objects the places and sizes that they have in a recorded MJCF.

    That file isn't compiled: it names assets on another machine, and perhaps an older robot.
    """
    if recorded is None:
        return b""
    try:
        theirs = _named_parts(ElementTree.fromstring(recorded))
    except ElementTree.ParseError as error:
        raise ValueError(f"its model_file isn't XML: {error}") from error
    own = ElementTree.fromstring(build.env.model.get_xml())
    for (tag, name), part in _named_parts(own).items():
        if (other := theirs.get((tag, name))) is None:
            if tag == "body" and part.find("joint") is not None:
                raise ValueError(f"its model_file has no {name}, so it is of another task")
        elif "mesh" not in part.attrib:
            kept = {key: value for key, value in part.items() if key not in _POSE}
            part.attrib = kept | {k: v for k, v in other.items() if k in (*_POSE, "size")}
    edits = build.edits_to(mujoco.MjModel.from_xml_string(ElementTree.tostring(own, "unicode")))
    if edits is None:
        raise ValueError("its model_file has other shapes than the simulator's")
    return edits


def take_state(env: Any, state: NDArray[np.float64], *, first: bool) -> Any:
    """Go to a time, positions and velocities in a row. Returns the observation there."""
    if len(state) != (width := 1 + env.sim.model.nq + env.sim.model.nv):
        raise ValueError(f"its states have {len(state)} numbers, and the simulator's {width}")
    env.sim.set_state_from_flattened(state)
    env.sim.forward()
    for robot in env.robots if first else ():
        # An arm's controller pulls it towards the joints with which it began.
        # LIBERO is built on robosuite 1.4, where a robot is one arm.
        arms = [robot.part_controllers[arm] for arm in getattr(robot, "arms", ())]
        for arm in arms or [robot.controller]:
            arm.update_initial_joints(env.sim.data.qpos[arm.qpos_index])
    for sensor in env._observables.values():
        # No time passes, or it would be sampled at another moment of each later step.
        sensor.update(timestep=0, obs_cache=env._obs_cache, force=True)
    return env._get_observations()


def arm_joints(env: Any) -> NDArray[np.float64]:
    return np.concatenate([robot._joint_positions for robot in env.robots])


def _named_parts(model: ElementTree.Element) -> dict[tuple[str, str], ElementTree.Element]:
    return {
        (part.tag, name): part
        for part in model.iter()
        if part.tag in ("body", "geom", "site")
        and (name := part.get("name"))
        and not name.startswith(_ROBOTS)
    }
