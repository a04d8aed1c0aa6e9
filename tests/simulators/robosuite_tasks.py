"""A task as another package would define it, and robosuite's own environment for a scene."""

import numpy as np
import robosuite
from robosuite.environments.manipulation.lift import Lift

from cil_runtime.simulators.robosuite.catalogue import Chance


class WindyLift(Lift):
    """It has an argument, a memory and a step of its own, and draws from `np.random` as it goes."""

    def __init__(self, wind, **arguments):
        self.wind, self.gusts = wind, []
        super().__init__(**arguments)

    def _reset_internal(self):
        super()._reset_internal()
        self.gusts = []

    def _pre_action(self, action, policy_step=False):
        if policy_step:
            self.gusts.append(np.random.normal(0, self.wind))
        self.sim.data.xfrc_applied[self.cube_body_id, 0] = np.mean(self.gusts)
        super()._pre_action(action, policy_step)

    def reward(self, action=None):
        return super().reward(action) - len(self.gusts) - self.cube.size[0]


def plain_environment(task, seed, models, **arguments):
    """With a model of its own, and the first observation. Only its random numbers are cil's."""
    chance = Chance(np.random.PCG64())
    hidden = {"has_offscreen_renderer": False, "use_camera_obs": False, "hard_reset": False}
    with chance.seeded(seed % models, 1):
        env = robosuite.make(task, **{"robots": "Panda", **hidden, **arguments})
    with chance.seeded(seed):
        return env, env.reset()
