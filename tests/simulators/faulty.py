"""Simulators that each break one promise, in a module so that a fresh process finds them."""

import dataclasses
import os

import numpy as np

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

    def _observe(self, pending):
        observation = super()._observe(pending)
        self._buffer[:] = observation.features
        return dataclasses.replace(observation, features=self._buffer)


class ShortFeatures(Toy):
    def _observe(self, pending):
        observation = super()._observe(pending)
        return dataclasses.replace(observation, features=observation.features[:-1])


class DoubleBodies(Toy):
    def _observe(self, pending):
        observation = super()._observe(pending)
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


class Raises(Toy):
    def step(self, action):
        raise RuntimeError("the solver diverged")


class RefusesOptions(Toy):
    @staticmethod
    def tasks(options):
        raise ValueError("gravity must be positive")
