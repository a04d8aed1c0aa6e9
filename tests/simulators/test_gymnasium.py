import re

import gymnasium
import numpy as np
import pytest

from cil_runtime.api.errors import CilError
from cil_runtime.simulators.check import check_simulator
from cil_runtime.simulators.gymnasium import Gymnasium
from cil_runtime.simulators.registry import create_simulator
from cil_runtime.spaces import Action


def full_thrust(simulator):
    return Action(0, 0, np.ones(simulator.action_spec.max_coordinates, np.float32))


@pytest.mark.slow
@pytest.mark.parametrize("environment", Gymnasium.tasks({}))
def test_snapshots_are_complete(environment):
    [result] = check_simulator(
        "gymnasium", {"stepsPerDecision": 2}, [environment], scenes=2, frames=12
    )
    assert result.problem is None


@pytest.mark.parametrize("environment", ["Ant-v5", "Humanoid-v5", "InvertedPendulum-v5"])
def test_a_held_action_equals_gymnasiums_own_steps_even_after_a_restore(environment):
    simulator = create_simulator("gymnasium", {"stepsPerDecision": 3}, [environment])
    simulator.reset(environment, 5)
    state = simulator.snapshot()
    simulator.step(full_thrust(simulator))
    simulator.restore(state)
    outcome = simulator.step(full_thrust(simulator))

    env = gymnasium.make(environment)
    env.reset(seed=5)
    steps = [env.step(env.action_space.high) for _ in range(outcome.steps)]
    assert outcome.observation.features.tolist() == steps[-1][0].astype(np.float32).tolist()
    assert outcome.reward == sum(step[1] for step in steps)
    assert outcome.terminated == steps[-1][2]
    assert (outcome.success, simulator.expert()) == (None, None)


def test_holding_stops_at_a_fall():
    simulator = create_simulator("gymnasium", {"stepsPerDecision": 50}, ["InvertedPendulum-v5"])
    simulator.reset("InvertedPendulum-v5", 0)
    outcome = simulator.step(full_thrust(simulator))
    assert outcome.terminated
    assert outcome.steps < 10


def test_environments_of_equal_shape_have_different_schemas():
    walker = create_simulator("gymnasium", {}, ["Walker2d-v5"]).schema
    cheetah = create_simulator("gymnasium", {}, ["HalfCheetah-v5"]).schema
    assert len(walker.features) == len(cheetah.features)
    assert walker.digest != cheetah.digest


def test_arguments_reach_the_environment_and_a_wrong_one_is_named():
    options = {"arguments": {"exclude_current_positions_from_observation": False}}
    assert len(create_simulator("gymnasium", options, ["Hopper-v5"]).schema.features) == 12
    with pytest.raises(CilError, match=r"options\.arguments: .*'ctrl_cost'"):
        create_simulator("gymnasium", {"arguments": {"ctrl_cost": 1}}, ["Hopper-v5"])


@pytest.mark.render
def test_a_picture_follows_the_restored_state_and_changes_nothing():
    simulator = create_simulator("gymnasium", {"stepsPerDecision": 5}, ["Ant-v5"])
    simulator.reset("Ant-v5", 0)
    start, first = simulator.snapshot(), simulator.render(48)
    simulator.step(full_thrust(simulator))
    moved = simulator.snapshot()
    assert not np.array_equal(simulator.render(48), first)
    assert simulator.snapshot() == moved
    simulator.restore(start)
    assert np.array_equal(simulator.render(48), first)


def test_its_version_has_the_form_of_meta_worlds():
    version = create_simulator("gymnasium", {}, ["Hopper-v5"]).version
    assert re.fullmatch(r"\d+ \(gymnasium \S+, mujoco \S+\)", version)
