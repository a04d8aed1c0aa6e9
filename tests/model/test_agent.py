"""An agent in the real environment, against the policy in cil's simulator of it."""

import re
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest

from cil_runtime.api.errors import CilError
from cil_runtime.model import load_policy
from tests.harness.datasets import make_dataset
from tests.harness.training import train_here, training_job

MODULE = "tests.simulators.environments"
ROOT = Path(__file__).parents[2]


def trained(folder, name, options, task):
    simulator = {"name": name, "options": options}
    make_dataset(folder / "data", simulator=simulator, tasks=[task], k=2, max_frames_per_scene=4)
    train_here(training_job(folder / "run", folder / "data", epochs=1))
    return load_policy(folder / "run")


def decisions(policy, simulator, task, seed, count):
    """Each decision's action and outcome in cil's own simulator."""
    observation, state = simulator.reset(task, seed), policy.initial_state()
    for _ in range(count):
        action, state = policy.act(task, observation, state)
        outcome = simulator.step(action)
        observation = outcome.observation
        yield action, outcome
        if outcome.terminated or outcome.success:
            return


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("Pendulum-v1", {"stepsPerDecision": 3}),
        ("CartPole-v1", {"expert": f"{MODULE}:balance"}),
        ("Hopper-v5", {"stepsPerDecision": 4}),
        pytest.param("FetchPush-v4", {"imports": ["gymnasium_robotics"]}, marks=pytest.mark.slow),
    ],
)
def test_it_repeats_the_policys_episodes_in_gymnasiums_own_environment(task, options, tmp_path):
    policy = trained(tmp_path, "gymnasium", options, task)
    agent, simulator, env = policy.agent(task), policy.create_simulator(task), gymnasium.make(task)
    for seed in (1, 2):
        observation, _ = env.reset(seed=seed)
        agent.reset()
        for _, outcome in decisions(policy, simulator, task, seed, 10):
            total = 0.0
            for _ in range(outcome.steps):
                action = agent.act(observation)
                assert action in env.action_space
                observation, reward, terminated, _, _ = env.step(action)
                total += float(reward)
            assert (total, terminated) == (outcome.reward, outcome.terminated)
            seen = simulator.from_native(task, observation)
            assert np.array_equal(seen.features, outcome.observation.features)
        # The next episode must not begin with this action, which is left half played.
        agent.act(observation)
    agent.reset()
    for wrong in (np.zeros(2), env.reset(seed=0), None):
        with pytest.raises(CilError, match=f"isn't an observation of {task}"):
            agent.act(wrong)


def test_stable_baselines3_scores_it_on_a_vector_environment_as_act_does(tmp_path):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    # It has memory and holds its actions, and these episodes end at different times.
    agent = trained(tmp_path, "gymnasium", {"stepsPerDecision": 3}, "CartPole-v1").agent(
        "CartPole-v1"
    )
    vector = make_vec_env("CartPole-v1", 3, seed=5)
    returns, _ = evaluate_policy(agent, vector, 6, return_episode_rewards=True)

    env, alone = gymnasium.make("CartPole-v1"), []
    for seed in (5, None, 6, None, 7, None):
        agent.reset()
        (observation, _), over, total = env.reset(seed=seed), False, 0
        while not over:
            observation, reward, over, _, _ = env.step(agent.act(observation))
            total += reward
        alone.append(total)
    assert sorted(returns) == sorted(alone)

    batch = vector.reset()
    assert agent.value(batch) == pytest.approx([agent.value(each) for each in batch], rel=1e-4)
    with pytest.raises(CilError, match="reset the agent first"):
        agent.act(batch)


@pytest.mark.slow
def test_it_acts_in_meta_worlds_own_environment_as_in_the_simulator(tmp_path):
    task = "push-v3"
    policy = trained(tmp_path, "metaworld", {}, task)
    agent, simulator = policy.agent(task), policy.create_simulator(task)
    env = gymnasium.make("Meta-World/MT1", env_name=task, disable_env_checker=True)
    env.reset(seed=0)
    # The simulator's placement, in place of one of the benchmark's.
    simulator.reset(task, 3)
    env.unwrapped._last_rand_vec = simulator.physics.env._last_rand_vec
    observation, _ = env.unwrapped.reset()
    for expected, _ in decisions(policy, simulator, task, 3, 10):
        for _ in range(4):
            action = agent.act(observation)
            np.testing.assert_allclose(action, expected.coordinates, atol=1e-3)
            observation, *_ = env.step(action)

    agent.reset()
    with pytest.raises(CilError, match="its goal is hidden"):
        agent.act(np.append(observation[:36], [0, 0, 0]))
    with pytest.raises(CilError, match=r"the shape \(1, 39\)"):
        agent.act(np.stack([observation] * 2)[:, None])


def test_it_gives_an_mjcf_model_its_controls(tmp_path):
    policy = trained(tmp_path, "tests.simulators.test_mujoco_base:Least", {}, "default")
    agent, ours, theirs = policy.agent("default"), *map(policy.create_simulator, ["default"] * 2)
    theirs.reset("default", 1)
    for _ in decisions(policy, ours, "default", 1, 5):
        theirs.data.ctrl[:] = agent.act(theirs.observe())
        mujoco.mj_step(theirs.model, theirs.data, theirs.frame_skip)
        mujoco.mj_forward(theirs.model, theirs.data)
        np.testing.assert_allclose(theirs.data.qpos, ours.data.qpos, atol=1e-8)
    with pytest.raises(CilError, match=r"must hold hand\[0\], hand\[1\], time, in that order"):
        agent.act(dict(reversed(theirs.observe().items())))


def test_the_manuals_loop_plays_a_policy_of_the_first_release(tmp_path, monkeypatch):
    manual = (ROOT / "docs" / "using-a-policy.md").read_text()
    (tmp_path / "cheetah-run").symlink_to(ROOT / "tests/fixtures/first-release/cheetah-run")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[0], names)
    policy, task = load_policy("cheetah-run"), "HalfCheetah-v5"
    simulator = policy.create_simulator(task)
    played = decisions(policy, simulator, task, 0, 1000 // simulator.action_spec.durations[0])
    assert names["total"] == pytest.approx(sum(outcome.reward for _, outcome in played))


def test_a_simulator_without_an_environment_has_no_agent(tmp_path):
    policy = trained(tmp_path, "toy", {}, "sort-objects")
    with pytest.raises(CilError, match=r"no from_native and to_native.*policy\.act"):
        policy.agent("sort-objects")
    with pytest.raises(CilError, match="wasn't trained on the task 'push-v3'"):
        policy.agent("push-v3")
