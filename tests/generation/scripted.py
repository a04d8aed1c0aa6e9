"""The toy simulator, with a diary of the scenes that it starts and with faults on request."""

import ctypes
import dataclasses
import errno
import json
import os
import signal
import time
from pathlib import Path

from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.simulators.toy import Toy

TASK = "sort-objects"


class Scripted(Toy):
    def __init__(self, options):
        super().__init__({})
        self._folder = Path(options["folder"])
        self.version = self._script().get("version", Toy.version)

    @staticmethod
    def tasks(options):
        return Toy.tasks({})

    def _script(self):
        return json.loads((self._folder / "script").read_text())

    def reset(self, task, seed):
        self._bonus = self._script().get("bonus", 0.0)
        self._new_seed, self._captured = seed, False
        return super().reset(task, seed)

    def snapshot(self):
        self._captured = True
        return super().snapshot()

    def restore(self, state):
        # Only a replay of stored groups restores straight after a reset.
        if not self._captured:
            self._new_seed = None
        super().restore(state)

    def step(self, action):
        """A scene counts as started at its first step."""
        seed, self._new_seed = self._new_seed, None
        if seed is not None:
            script = self._script()
            with (self._folder / "diary").open("a") as diary:
                diary.write(f"{os.getpid()} {seed}\n")
            time.sleep(script.get("delay", 0))
            if seed == script.get("seed"):
                self._misbehave(script)
        outcome = super().step(action)
        return dataclasses.replace(outcome, reward=outcome.reward + self._bonus)

    def _misbehave(self, script):
        if script["once"]:
            try:
                (self._folder / "spent").touch(exist_ok=False)
            except FileExistsError:
                return
        match script["fault"]:
            case "raise":
                raise RuntimeError("the gripper fell off")
            case "nan":
                self._bonus = float("nan")
            case "die":
                os.kill(os.getpid(), signal.SIGKILL)
            case "upgrade":
                (self._folder / "script").write_text(json.dumps({"version": "2"}))
                os.kill(os.getpid(), signal.SIGKILL)
            case "full disk":
                fsync = os.fsync

                def fail_once(descriptor):
                    os.fsync = fsync
                    raise OSError(errno.ENOSPC, "No space left on device")

                os.fsync = fail_once
            case "freeze":
                os.kill(os.getpid(), signal.SIGSTOP)
            case "hang":
                # As a physics engine would: in C, and without releasing the interpreter's lock.
                ctypes.PyDLL(None).sleep(3600)


class Heavy(Toy):
    BALLAST = 2**25

    def snapshot(self):
        return super().snapshot() + bytes(self.BALLAST)

    def restore(self, state):
        super().restore(state[: -self.BALLAST])


class Repainted(Toy):
    """Draws everything in the shade that the variable PAINT names, if it is set."""

    def render(self, size):
        picture = super().render(size).copy()
        if "PAINT" in os.environ:
            picture.fill(int(os.environ["PAINT"]))
        return picture


class Script:
    """A test's end of `Scripted`. Changes apply from the next scene on."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self.simulator = {"name": f"{__name__}:Scripted", "options": {"folder": str(folder)}}
        self.set()

    def set(self, *, scene=None, once=False, **script) -> None:
        """Also starts a new diary."""
        seed = None if scene is None else scene_seed("train", 0, TASK, scene)
        (self._folder / "next").write_text(json.dumps({"seed": seed, "once": once, **script}))
        (self._folder / "next").replace(self._folder / "script")
        (self._folder / "diary").write_text("")

    def _diary(self):
        lines = (self._folder / "diary").read_text().splitlines()
        return [tuple(map(int, line.split())) for line in lines]

    def scenes_started(self) -> list[int]:
        index_of = {scene_seed("train", 0, TASK, index): index for index in range(2000)}
        return sorted(index_of[seed] for _, seed in self._diary())

    def workers(self):
        return {pid for pid, _ in self._diary()}
