"""Environments whose models differ only in their numbers, played on one MuJoCo model.

robosuite draws the sizes of objects when it builds a model, which takes a second and 130 MB. So a
few builds serve all scenes, and each keeps only its Python objects and its own numbers.
"""

import json
from collections.abc import Container, Iterator
from typing import Any
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators.objects import Baseline, Leaves
from cil_runtime.simulators.robosuite.catalogue import Chance, RobosuiteOptions, make
from cil_runtime.simulators.robosuite.control import is_stock, quick_pre_action

NO_EDITS = b"[]"
_TRIAL_STEPS = 3
# MuJoCo's state but for its time, then what a task may read before a step has derived it afresh.
_DATA = (
    *("qpos", "qvel", "act", "qacc_warmstart", "ctrl", "qfrc_applied", "xfrc_applied"),
    *("eq_active", "mocap_pos", "mocap_quat", "userdata", "plugin_state"),
    *("sensordata", "xpos", "xquat", "xmat", "site_xpos", "site_xmat"),
)


class Stage:
    """A `MjSim`, with edits to its model that can be taken back."""

    def __init__(self, sim: Any) -> None:
        self.sim, self.model, self.data = sim, sim.model._model, sim.data._data
        self._edits, self._undo = NO_EDITS, list[Any]()

    def edit(self, edits: bytes) -> None:
        """Take back the last edits, and make these."""
        if edits != self._edits:
            self._write(self._undo)
            self._edits, self._undo = edits, self._write(json.loads(edits))

    def edits_to(self, other: Any) -> bytes | None:
        """What makes the model into `other`. None if they differ in layout, meshes or textures."""
        edits = []
        for (part, name, own), (*_, value) in zip(_fields(self.model), _fields(other), strict=True):
            if own.shape != value.shape:
                return None
            if (where := np.flatnonzero(own != value)).size:
                if name.startswith(("mesh_vert", "mesh_face", "tex_data", "hfield_data")):
                    return None
                edits.append((part, name, where.tolist(), value.flat[where].tolist()))
        return json.dumps(edits).encode() if self.model.names == other.names else None

    def _write(self, edits: list[Any]) -> list[Any]:
        """Returns the edits that undo these."""
        undo, parts = [], _parts(self.model)
        for part, name, where, values in edits:
            field = getattr(parts[part], name)
            undo.append((part, name, where, np.take(field, where).tolist()))
            if isinstance(field, np.ndarray):
                field.put(where, values)
            else:
                setattr(parts[part], name, values[0])
        return undo


class Build:
    """One environment. Its snapshots are of any scene, and restore without a reset."""

    def __init__(
        self, settings: RobosuiteOptions, task: str, number: int, first: "Build | None"
    ) -> None:
        self.task, self.number, self.chance = task, number, Chance(np.random.PCG64())
        with self.chance.seeded(number, 1):
            env = self.env = make(settings, task)
            edits = first and first.edits_to(env.sim.model._model)
            self.stage: Stage = first.stage if first and edits else Stage(env.sim)
            self.edits = edits or NO_EDITS
            self.stage.edit(self.edits)
            env.sim = self.stage.sim
            if first and edits:
                # Each robot holds a compiled model of itself too.
                for robot, twin in zip(env.robots, first.env.robots, strict=True):
                    robot.robot_model.mujoco_model = getattr(twin.robot_model, "mujoco_model", None)
            # This also points its robots and their controllers to the shared model.
            env.reset()
        if env.sim is not self.stage.sim:
            message = f"{task} builds a new model at each reset, though hard_reset is off"
            raise CilError(Reason.INVALID_SETTINGS, message)
        # Set once, since a restore would undo a later change of the attribute.
        self._control = [env._pre_action]
        env._pre_action = lambda *given, **named: self._control[0](*given, **named)
        self.advice = np.zeros(env.action_dim)
        """The expert's action, which is kept since it may have followed from contacts."""
        data = [getattr(self.stage.data, name) for name in _DATA]
        self.objects = Baseline(
            (env, self.chance, self.advice, self.stage.model, *data), self._is_fixed
        )
        self.leaves = Leaves(self.objects, lambda part: part is self.stage.model)
        if is_stock(env):
            own, expected = self._control[0], self._trial()
            self._control[0] = quick_pre_action(env)
            if self._trial() != expected:
                self._control[0] = own

    def reset(self, seed: int) -> Any:
        self.objects.revert()
        tables = [vars(robot) for robot in self.env.robots]
        tables += [each for table in tables for each in table.values() if isinstance(each, dict)]
        before, met = list(map(dict, tables)), dict[int, Any]()
        with self.chance.seeded(seed):
            seen = self.env.reset()
        for table, old in zip(tables, before, strict=True):
            table.update(_recycled(old, dict(table), self.objects.numbers, met))
        return seen

    def edits_to(self, model: Any) -> bytes | None:
        self.stage.edit(self.edits)
        self.objects.revert()
        return self.stage.edits_to(model)

    def _trial(self) -> bytes:
        """Where a few steps lead."""
        self.objects.revert()
        low, high = self.env.action_spec
        with self.chance.behind_numpy():
            for action in np.random.default_rng(0).uniform(low, high, (_TRIAL_STEPS, len(low))):
                self.env.step(action)
        return bytes(self.stage.data.qpos) + bytes(self.stage.data.qvel)

    def _is_fixed(self, value: Any) -> bool:
        """What no step changes, and would take long to compare."""
        if isinstance(value, mujoco.MjModel):
            return value is not self.stage.model
        return value is self.stage.sim or value is self.env.model or isinstance(value, Element)


def _recycled(old: Any, new: Any, known: Container[int], met: dict[int, Any]) -> Any:
    """`new`, made of `old`'s objects where they can hold it.

    A reset replaces each controller with a like one, which every snapshot would have to spell out.
    """
    if id(new) in met:
        return met[id(new)][1]
    if id(new) in known or type(old) is not type(new) or callable(new):
        return new
    if isinstance(new, np.ndarray | list):
        same = np.array_equal(np.array(old, object), np.array(new, object))
        return met.setdefault(id(new), (new, old if same else new))[1]
    if not (isinstance(new, dict) or hasattr(new, "__dict__")):
        return new
    met[id(new)] = new, old
    target, source = (old, new) if isinstance(new, dict) else (vars(old), vars(new))
    content = {key: _recycled(target.get(key), each, known, met) for key, each in source.items()}
    target.clear()
    target.update(content)
    return old


def _parts(model: Any) -> dict[str, Any]:
    return {"model": model, "opt": model.opt, "stat": model.stat}


def _fields(model: Any) -> Iterator[tuple[str, str, Any]]:
    """A model's numbers as arrays, apart from its sizes."""
    for part, holder in _parts(model).items():
        for name in dir(holder):
            value = None if name.startswith("_") else getattr(holder, name)
            if isinstance(value, np.ndarray if holder is model else np.ndarray | float | int):
                yield part, name, np.asarray(value)
