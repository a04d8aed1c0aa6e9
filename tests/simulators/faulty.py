"""Simulators that each break one promise, in a module so that a fresh process finds them."""

import ctypes
import dataclasses
import os
import signal

import numpy as np

from cil_runtime.simulators import Action
from cil_runtime.simulators.toy import Toy


class ForgetsClock(Toy):
    def restore(self, state):
        clock = self._clock
        super().restore(state)
        self._clock = clock


class OmitsDrift(Toy):
    """The missing field is in no snapshot and no observation, and only shows in the reward."""

    def reset(self, task, seed):
        self._drift = 0.0
        return super().reset(task, seed)

    def step(self, action):
        self._drift += 1e-9
        outcome = super().step(action)
        return dataclasses.replace(outcome, reward=outcome.reward - self._drift)


class ForgetsExpertPhase(Toy):
    def reset(self, task, seed):
        self._phase = 0
        return super().reset(task, seed)

    def step(self, action):
        self._phase += 1
        return super().step(action)

    def expert(self):
        return dataclasses.replace(super().expert(), duration=self._phase % 3)


class KeepsStateInMemory(Toy):
    """Its snapshots are keys of a table, which works until the process ends."""

    def __init__(self, options):
        super().__init__(options)
        self._saved = {}

    def snapshot(self):
        state = super().snapshot()
        key = state[::-1]
        self._saved[key] = state
        return key

    def restore(self, state):
        super().restore(self._saved[state])


class IgnoresSeed(Toy):
    def reset(self, task, seed):
        return super().reset(task, None)


class SeedsByProcess(Toy):
    def reset(self, task, seed):
        return super().reset(task, seed + os.getpid())


class ReusesBuffer(Toy):
    _buffer = np.zeros(4, np.float32)

    def _observe(self):
        observation = super()._observe()
        self._buffer[:] = observation.features
        return dataclasses.replace(observation, features=self._buffer)


class ExpertAdvances(Toy):
    """Its phase is in the snapshot, but moves on when the expert is asked."""

    def reset(self, task, seed):
        self._phase = 0
        return super().reset(task, seed)

    def snapshot(self):
        return bytes([self._phase]) + super().snapshot()

    def restore(self, state):
        self._phase = state[0]
        super().restore(state[1:])

    def expert(self):
        self._phase = (self._phase + 1) % 256
        return super().expert()


class NoOpTakesTime(Toy):
    def no_op(self):
        self._clock += 1
        return Action(0, 0, np.zeros(4, np.float32))


class DrawsWrongChoices(Toy):
    """From a generator that is in no snapshot."""

    _rng = np.random.default_rng(0)

    def wrong_choices(self):
        return [Action(1, 0, self._rng.random(4, np.float32))]


class ReusesAction(Toy):
    _buffer = np.zeros(4, np.float32)

    def expert(self):
        action = super().expert()
        self._buffer[:] = action.coordinates
        return dataclasses.replace(action, coordinates=self._buffer)


class RestoresInPlace(Toy):
    def _observe(self):
        self._last = super()._observe()
        return self._last

    def restore(self, state):
        super().restore(state)
        self._last.features[:] = super()._observe().features


class ScalesItsAction(Toy):
    def step(self, action):
        action.coordinates[:] *= 0.5
        return super().step(action)


class KeepsFirstTask(Toy):
    def reset(self, task, seed):
        self._first = getattr(self, "_first", task)
        return super().reset(self._first, seed)


class ShortFeatures(Toy):
    def _observe(self):
        observation = super()._observe()
        return dataclasses.replace(observation, features=observation.features[:-1])


class DoubleBodies(Toy):
    def _observe(self):
        observation = super()._observe()
        return dataclasses.replace(observation, bodies=observation.bodies.astype(float))


class NanReward(Toy):
    def step(self, action):
        return dataclasses.replace(super().step(action), reward=float("nan"))


class WildExpert(Toy):
    def expert(self):
        return dataclasses.replace(super().expert(), coordinates=np.full(4, 2, np.float32))


class LowSuccessReward(Toy):
    success_reward = 0.1


class NumericVersion(Toy):
    version = 2


class Hangs(Toy):
    def __init__(self, options):
        ctypes.PyDLL(None).sleep(3600)


class Crashes(Toy):
    def __init__(self, options):
        os._exit(3)


class Raises(Toy):
    def step(self, action):
        raise RuntimeError("the solver diverged")


class RefusesOptions(Toy):
    @staticmethod
    def tasks(options):
        raise ValueError("gravity must be positive")


class KillsRankOne(Toy):
    def __init__(self, options):
        super().__init__(options)
        if os.environ.get("RANK") == "1":
            os.kill(os.getpid(), signal.SIGKILL)


class PassesReadOnlyArray(Toy):
    def restore(self, state):
        import mujoco

        model = mujoco.MjModel.from_xml_string("<mujoco/>")
        mujoco.mj_getState(model, mujoco.MjData(model), np.frombuffer(bytes(7200)), 1)
