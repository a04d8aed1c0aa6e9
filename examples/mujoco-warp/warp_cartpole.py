"""A cart must keep its pole up, in many worlds of MuJoCo Warp at once."""

from pathlib import Path

import mujoco
import mujoco_warp
import numpy as np
import torch
import warp

from cil_runtime.simulators import SimulatorOptions, parse_options
from cil_runtime.simulators.arrays import ArraySimulator, ArrayStep


class Options(SimulatorOptions):
    device: str = "cpu"
    worlds: int = 256


class Cartpole(ArraySimulator):
    task_names = ("balance",)
    options_type = Options
    action_range = ([-1.0], [1.0])
    max_steps = 100

    def __init__(self, options):
        settings = parse_options(Options, options)
        self.device, self.worlds = settings.device, settings.worlds
        self.repeats = settings.device == "cpu"
        source = mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("cartpole.xml")))
        warp.config.log_level = warp.LOG_WARNING
        with warp.ScopedDevice(self.device):
            self.model = mujoco_warp.put_model(source)
            self.data = mujoco_warp.make_data(source, nworld=self.worlds)
        # These tensors share Warp's memory. A model with contacts needs qacc_warmstart too.
        self.qpos, self.qvel, self.ctrl = map(
            warp.to_torch, (self.data.qpos, self.data.qvel, self.data.ctrl)
        )
        super().__init__(options)
        self.version += f" (mujoco-warp {mujoco_warp.__version__})"

    def reset_worlds(self, task, seeds):
        states = np.float32([np.random.default_rng(seed).uniform(-0.1, 0.1, 4) for seed in seeds])
        return states, states

    def step_worlds(self, task, states, actions):
        self.qpos[:], self.qvel[:], self.ctrl[:] = states[:, :2], states[:, 2:], actions
        # Warp's stream waits for torch's default one, and that for Warp's.
        with warp.ScopedDevice(self.device):
            for _ in range(2):
                mujoco_warp.step(self.model, self.data)
        states = torch.cat([self.qpos, self.qvel], 1)
        place, angle = states[:, 0].abs(), states[:, 1].abs()
        return ArrayStep(states, states, 1 - angle, terminated=(angle > 0.4) | (place > 2))
