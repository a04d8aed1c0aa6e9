"""Operational space control (Khatib, 1987) between two actions, with robosuite's own bits.

robosuite runs its controllers before each of a step's 25 physics steps, which takes five times as
long as the physics. After the first, the goals are set and only an arm's torques still change.
"""

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np


def quick_pre_action(env: Any) -> Callable[..., None]:
    """A stand-in for the environment's `_pre_action`. Compare the two before trusting it."""
    own = type(env)._pre_action
    arms: list[Callable[[], None]] = []

    def pre_action(action: Any, policy_step: bool = False) -> None:
        if policy_step:
            own(env, action, policy_step)
            arms[:] = [
                _torque_law(env.sim, robot, arm) for robot in env.robots for arm in robot.arms
            ]
        else:
            for set_torques in arms:
                set_torques()

    return pre_action


def is_stock(env: Any) -> bool:
    """Whether it has only fixed arms under operational space control, and plain grippers."""

    def fits(part: Any, kind: str) -> bool:
        smoothed = any(v is not None for k, v in vars(part).items() if k.startswith("interpolator"))
        return _name(type(part)) == f"robosuite.{kind}" and not smoothed

    return _name(type(env)._pre_action) == "robosuite.RobotEnv._pre_action" and all(
        _name(type(robot).control) == "robosuite.FixedBaseRobot.control"
        and fits(robot.composite_controller, "CompositeController")
        and all(
            fits(
                part, "OperationalSpaceController" if key in robot.arms else "SimpleGripController"
            )
            for key, part in robot.part_controllers.items()
        )
        and env.lite_physics
        for robot in env.robots
    )


def _name(member: Any) -> str:
    return f"{member.__module__.partition('.')[0]}.{member.__qualname__}"


def _torque_law(sim: Any, robot: Any, arm: str) -> Callable[[], None]:
    """Each product keeps the shapes and the memory layout of robosuite's, and so its rounding."""
    from robosuite.utils.control_utils import nullspace_torques, opspace_matrices, orientation_error

    model, data, law = sim.model._model, sim.data._data, robot.part_controllers[arm]
    place, turn = law.goal_pos, law.goal_ori
    if law.input_ref_frame == "base":
        place, turn = law.origin_pos + law.origin_ori.dot(place), law.origin_ori.dot(turn)
    site = sim.model.site_name2id(law.ref_name)
    position, orientation = data.site_xpos[site], data.site_xmat[site].reshape(3, 3)
    qpos, qvel, bias, ctrl = data.qpos, data.qvel, data.qfrc_bias, data.ctrl
    joints, dofs = np.array(law.qpos_index), np.array(law.qvel_index)
    actuators = np.array(robot._ref_actuators_indexes_dict[arm])
    low, high = model.actuator_ctrlrange[actuators].T
    jacobian, inertia = np.empty((6, model.nv)), np.empty((model.nv, model.nv))
    error, speed, wrench = np.empty((3, 6))
    linear, angular, block = jacobian[:3], jacobian[3:], dofs + model.nv * dofs[:, None]

    def set_torques() -> None:
        mujoco.mj_jacSite(model, data, linear, angular, site)
        mujoco.mj_fullM(model, inertia, data.qM)
        mass, full = inertia.take(block).T, jacobian.take(dofs, 1)
        error[:3], error[3:] = place - position, orientation_error(turn, orientation)
        speed[:3], speed[3:] = linear.dot(qvel), angular.dot(qvel)
        wanted = error * law.kp - speed * law.kd
        coupled, moving, turning, nullspace = opspace_matrices(mass, full, full[:3], full[3:])
        if law.uncoupling:
            wrench[:3], wrench[3:] = moving.dot(wanted[:3]), turning.dot(wanted[3:])
        else:
            wrench[:] = coupled.dot(wanted)
        torques = law.torques = full.T.dot(wrench) + bias[dofs]
        torques += nullspace_torques(mass, nullspace, law.initial_joint, qpos[joints], qvel[dofs])
        ctrl[actuators] = np.minimum(np.maximum(torques, low), high)

    return set_torques
