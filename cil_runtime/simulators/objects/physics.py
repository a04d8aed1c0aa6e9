"""What MuJoCo derives from its state, which an environment may read before its next physics step.

After `mj_step` these values lag the joints by a step, so they can't be recomputed from the state.
Contacts live in memory that Python can't fill, so they are found again from the lagging poses.
"""

from typing import Any

import numpy as np

from cil_runtime.simulators.objects.holders import DATA_ARRAYS

# Beside `DATA_ARRAYS`. Releases of MuJoCo differ in which of them they have.
_DERIVED = (
    *("ximat", "geom_xmat", "xanchor", "xaxis", "cdof", "cinert", "qM", "M", "qacc", "cacc"),
    *("cfrc_int", "subtree_linvel", "subtree_angmom", "ten_length", "ten_velocity"),
    *("actuator_length", "actuator_velocity", "actuator_force"),
    *("qfrc_bias", "qfrc_passive", "qfrc_actuator", "qfrc_constraint"),
)


class Derived:
    """Write it after the data's other arrays."""

    def __init__(self, data: Any) -> None:
        import mujoco

        self.data, self._model, self._mujoco = data, data.model, mujoco
        self._own, self._others = _views(data, _DERIVED), _views(data, DATA_ARRAYS)
        self._poses = _views(data, ("xpos", "xquat"))
        self._size, self._written = sum(map(len, self._own)), b""

    def read(self) -> bytes:
        """The arrays and, if there are contacts, a byte followed by the constraints' forces."""
        arrays = b"".join(self._own)
        if not self.data.ncon:
            return arrays
        if len(self._written) > self._size and self._written.startswith(arrays):
            return self._written
        return arrays + b"c" + self._forces()

    def write(self, content: bytes) -> None:
        mujoco, model, data = self._mujoco, self._model, self.data
        arrays, poses = content[: self._size] + b"".join(self._others), b"".join(self._poses)
        mujoco.mj_kinematics(model, data)
        lags = b"".join(self._poses) != poses
        if not lags:
            # dm_control, for one, ends a step with `mj_step1`, and its next builds on all of that.
            mujoco.mj_fwdPosition(model, data)
            mujoco.mj_fwdVelocity(model, data)
        start = 0
        for view in (*self._own, *self._others):
            view[:] = arrays[start : (start := start + len(view))]
        if len(content) == self._size:
            data.ncon = 0
        elif lags:
            mujoco.mj_collision(model, data)
            mujoco.mj_makeConstraint(model, data)
        if data.nefc:
            # The contacts' rows come last. Those of joint limits, before them, don't lag.
            forces = np.frombuffer(content[self._size + 1 :])[-data.nefc :]
            data.efc_force[:] = 0
            data.efc_force[data.nefc - len(forces) :] = forces
        self._written = content

    def _forces(self) -> bytes:
        """None after `mj_step1`, which leaves in their place whatever was in that memory."""
        data = self.data
        known, implied = data.qfrc_constraint, np.zeros(self._model.nv)
        if not (data.nefc and known.any()):
            return b""
        self._mujoco.mj_mulJacTVec(self._model, data, implied, data.efc_force)
        solved = np.abs(implied - known).max() <= 1e-9 * np.abs(known).max()
        return bytes(data.efc_force.tobytes()) if solved else b""


def divergence_counts(data: Any) -> Any:
    """MuJoCo answers divergence by silently resetting its data, and counting a warning here."""
    from mujoco import mjtWarning

    return data.warning.number[int(mjtWarning.mjWARN_BADQPOS) : int(mjtWarning.mjWARN_BADQACC) + 1]


def _views(data: Any, names: tuple[str, ...]) -> list[memoryview]:
    arrays = [getattr(data, name) for name in names if hasattr(data, name)]
    return [each.data.cast("B") for each in arrays if each.size]
