"""Environments that are batched over arrays, in NumPy and in torch."""

import numpy as np
import pytest
import torch

from cil_runtime.simulators.arrays import ArraySimulator, ArrayStep
from cil_runtime.simulators.batch import open_batch
from cil_runtime.simulators.check import check_simulator
from cil_runtime.spaces import Actions
from tests.harness.datasets import make_dataset

MODULE = "tests.simulators.test_arrays"


class Slider(ArraySimulator):
    """A point must come to the origin. It writes into the states that it is given."""

    action_range = ([-0.1, 0.0], [0.1, 0.2])
    success_reward, max_steps, calls = 1.0, 30, ()

    def reset_worlds(self, task, seeds):
        states = np.array([np.random.default_rng(seed).uniform(-1, 0, 2) for seed in seeds])
        return states, states

    def step_worlds(self, task, states, actions):
        self.calls += (len(states),)
        states += actions
        distance = abs(states).sum(1)
        return ArrayStep(states, states, -distance, success=distance < 0.05)

    def expert_actions(self, task, states):
        return -states


class TorchSlider(Slider):
    device, worlds = "cpu", 4

    def step_worlds(self, task, states, actions):
        assert isinstance(states, torch.Tensor) and isinstance(actions, torch.Tensor)
        return super().step_worlds(task, states, actions)


class Ladder(ArraySimulator):
    choices = 3

    def reset_worlds(self, task, seeds):
        return (np.array(seeds) % 5,) * 2

    def step_worlds(self, task, states, actions):
        return ArrayStep(states + actions - 1, states + actions - 1, 1, states + actions > 9)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["TorchSlider", "Ladder"])
def test_it_keeps_every_promise(name):
    [check] = check_simulator(f"{MODULE}:{name}", {}, frames=5)
    assert check.problem is None and check.snapshots


def test_all_rows_go_in_one_call_or_in_whole_chunks_with_the_same_results():
    played = []
    for simulator, calls in ((Slider({}), (10,)), (TorchSlider({}), (4, 4, 4))):
        batch = open_batch(simulator)
        states, seen = batch.reset("default", range(10))
        _, outcomes = batch.step(states, states.expert)
        assert simulator.calls == calls
        assert np.array_equal(states.data.astype(np.float32), seen.features)
        moved = (-seen.features).clip(*Slider.action_range)
        np.testing.assert_allclose(outcomes.observation.features, seen.features + moved, atol=1e-6)
        played.append(outcomes.reward)
    assert np.array_equal(*played)


def test_a_dataset_follows_its_expert_to_success(tmp_path):
    simulator = {"name": f"{MODULE}:TorchSlider"}
    dataset = make_dataset(tmp_path, simulator=simulator, tasks=["default"], trunk_noise=0)
    assert [scene.branches.success[-1, 0] for scene in dataset.scenes()] == [True] * 4


def test_a_choice_reaches_the_environment_as_its_number():
    batch = open_batch(Ladder({}))
    states, _ = batch.reset("default", [2] * 3)
    _, outcomes = batch.step(states, Actions(np.arange(3), np.zeros(3, int), np.zeros((3, 0))))
    assert outcomes.observation.features.tolist() == [[1], [2], [3]]
    assert outcomes.reward.tolist() == [1] * 3


def test_one_world_may_diverge_while_the_rest_go_on():
    batch = open_batch(Slider({}))
    states, _ = batch.reset("default", [0, 1])
    states.data[0] = np.inf
    assert batch.step(states, states.expert)[1].diverged.tolist() == [True, False]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda s: ArrayStep(s[:1], s, 0), r"shape \(1, 2\) for 3 worlds"),
        (lambda s: ArrayStep(s.astype("f4"), s, 0), r"float64\[3, 2\] into float32"),
        (lambda s: ArrayStep(s, s[:, :1], 0), "1 numbers, and at first 2"),
        (lambda s: ArrayStep(s, s, 0, success=True), "set success_reward"),
    ],
)
def test_a_wrong_step_is_named(step, message):
    simulator = Slider({})
    simulator.step_worlds, simulator.success_reward = lambda task, s, actions: step(s), None
    batch = open_batch(simulator)
    states, _ = batch.reset("default", [0, 1, 2])
    with pytest.raises(ValueError, match=message):
        batch.step(states, states.expert)
