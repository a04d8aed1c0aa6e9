"""Scenes played side by side, and scores that end with the critic's value."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from cil_runtime.api.location import Location
from cil_runtime.branching.replay import replay_groups
from cil_runtime.branching.start import start_player
from cil_runtime.datasets import open_dataset
from cil_runtime.datasets.digests import scene_digest
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.model import load_policy
from cil_runtime.model.config import Moments
from tests.generation.test_player import EVERY_TYPE, Line, Untaught, player
from tests.harness.datasets import make_dataset, scene_frames
from tests.harness.networks import critic_targets, segment, toy, toy_policy, window_of
from tests.harness.training import train_here, training_job

HOPPER = {"simulator": {"name": "gymnasium", "options": {"stepsPerDecision": 4}}}
HOPPER |= {"tasks": ["Hopper-v5"], "continuation": 1, "max_frames_per_scene": 20, "k": 4}


@pytest.fixture(scope="module")
def hopper(tmp_path_factory):
    """A policy whose critic has learned discounted returns."""
    folder = tmp_path_factory.mktemp("hopper")
    make_dataset(folder / "data", discount=0.9, **HOPPER)
    train_here(training_job(folder / "run", folder / "data", model={"name": "mlp"}))
    return Location(uri=str(folder / "run"))


@pytest.mark.parametrize("driven", [False, True])
def test_a_scene_does_not_depend_on_those_played_beside_it(driven):
    settings = {"lanes": 4, "max_frames_per_scene": 5, "candidates": EVERY_TYPE}
    each = player(toy(), toy_policy() if driven else None, **settings)
    together = each.play_many("sort-objects", range(1, 7))
    alone = [each.play("sort-objects", index) for index in range(1, 7)]
    assert list(map(scene_digest, together)) == list(map(scene_digest, alone))


def test_a_digest_does_not_depend_on_shards_or_growth_and_groups_replay(hopper, tmp_path):
    settings = HOPPER | {"policy": hopper, "discount": 0.9, "max_frames_per_scene": 60}
    whole = make_dataset(tmp_path / "whole", scenes_per_task=13, scenes_per_shard=None, **settings)
    make_dataset(tmp_path / "grown", scenes_per_task=4, scenes_per_shard=3, **settings)
    grown = make_dataset(tmp_path / "grown", scenes_per_task=13, scenes_per_shard=3, **settings)
    assert grown.manifest.content_digest == whole.manifest.content_digest
    assert (whole.manifest.identity.lanes, whole.manifest.format_version) == (32, 3)
    assert len(set(scene_frames(whole).values())) > 1
    assert list(replay_groups(whole, 12, hopper)) == [None] * 12


def test_a_discounted_score_ends_with_the_critics_value(hopper, tmp_path):
    settings = HOPPER | {"continuation": 0, "discount": 0.9, "scenes_per_task": 1}
    [scene] = make_dataset(tmp_path, policy=hopper, **settings).scenes()
    branches, policy = scene.branches, load_policy(hopper)
    assert branches.terminated.any()
    for frame in range(scene.frames):
        value = policy.value_batch(scene.task, branches.next_observation[frame], {})[:, 0]
        wanted = branches.reward[frame] + 0.9 * value * ~branches.terminated[frame]
        np.testing.assert_allclose(branches.score[frame], wanted, atol=1e-4)


def test_a_critic_that_learned_no_whole_returns_is_not_asked():
    scores = []
    for bias in (0, 100):
        policy = toy_policy()
        torch.nn.init.constant_(policy.network.critic.output.bias, bias)
        scene = player(toy(), policy, discount=0.9, max_frames_per_scene=1).play("sort-objects", 0)
        scores.append(scene.branches.score)
    assert np.array_equal(*scores)


def test_a_discounted_success_earns_its_reward_for_ever():
    scene = player(Line(), discount=0.5, continuation=1, trunk_noise=0).play("walk", 0)
    score = scene.branches.score[:, 0]
    assert score.tolist() == [0.5 + 0.5, 1 + 0.75, 1.5 + 1, 2 + 1.25, 2.5 + 0.5 * 20, 20]


def test_the_critics_target_looks_along_the_trunk_of_a_search():
    scene = player(Untaught(), discount=0.5, continuation=0, max_frames_per_scene=3).play("walk", 0)
    first, second, last = scene.branches.reward[scene.is_oracle]
    middle = second + 0.95 * 0.5 * last
    np.testing.assert_allclose(critic_targets(scene)[:, 0], [first + 0.475 * middle, middle, last])
    assert critic_targets(replace(scene, discount=None)) is scene.branches.score


@pytest.mark.parametrize("at_outcomes", [False, True])
def test_the_critic_can_learn_what_follows_each_candidate(hopper, at_outcomes):
    scene = start_player(DatasetRecipe(**HOPPER, discount=0.9), hopper)[0].play("Hopper-v5", 0)
    config = load_policy(hopper.uri).config
    batch = window_of([[segment(scene)]], config, critic_at_outcomes=at_outcomes).batch
    row, score, weight = (each.numpy() for each in batch.scores)
    moments = config.normalisation.score
    returns = score * moments.scale[0] + moments.mean[0]
    np.testing.assert_allclose(returns[: scene.frames], critic_targets(scene)[:, 0], atol=1e-4)
    assert weight.sum() == pytest.approx(scene.frames)
    alive = ~scene.branches.terminated & at_outcomes
    assert row.tolist() == list(range(scene.frames + alive.sum()))
    # Within a group, the targets at the outcomes rank the candidates as their scores do.
    whole = scene.branches.reward[alive] + 0.9 * returns[scene.frames :]
    above = scene.branches.score - scene.branches.score.max(1, keepdims=True)
    np.testing.assert_allclose(whole, (critic_targets(scene) + above)[alive], atol=1e-4)


def test_a_logarithmic_critic_learns_logarithms_and_answers_in_returns(tmp_path):
    make_dataset(tmp_path / "data", discount=0.9, **HOPPER)
    settings = {"model": {"name": "mlp"}, "log_critic": True, "steps": 150}
    train_here(training_job(tmp_path / "run", tmp_path / "data", **settings))
    policy, scene = load_policy(tmp_path / "run"), next(open_dataset(tmp_path / "data").scenes())
    returns, normalisation = critic_targets(scene)[:, 0], policy.config.normalisation

    taught = window_of([[segment(scene)]], policy.config).batch.scores[1].numpy()
    logs = taught * normalisation.score.scale[0] + normalisation.score.mean[0]
    np.testing.assert_allclose(logs, np.sign(returns) * np.log1p(abs(returns)), atol=1e-5)
    scenes = list(open_dataset(tmp_path / "data").scenes())
    values = np.concatenate([policy.value_batch(s.task, s.observation, {}) for s in scenes])
    wanted = np.concatenate([critic_targets(each) for each in scenes])
    assert values.mean() == pytest.approx(wanted.mean(), rel=0.3)

    extremes = np.array([-5.0, 0.0, 0.01, 20.0])
    wide = normalisation.model_copy(update={"score": Moments(mean=[1], scale=[2])})
    np.testing.assert_allclose(wide.restore(wide.standardise(extremes)), extremes, atol=1e-5)
    assert np.isfinite(wide.restore(np.float32([1e6]))).all()


def test_a_search_records_whether_an_episode_can_fail(tmp_path):
    for frames, can_fail in ((1, False), (50, True)):
        settings = HOPPER | {"max_frames_per_scene": frames, "continuation": 0}
        make_dataset(tmp_path / str(frames), discount=0.9, **settings)
        shards = open_dataset(tmp_path / str(frames)).manifest.shards
        assert any(shard.can_fail for shard in shards) == can_fail


def test_a_trunk_can_follow_the_policy_and_the_critic_then_learns_its_return(hopper):
    settings = DatasetRecipe(**HOPPER | {"discount": 0.5, "trunk": "policy"})
    scene = start_player(settings, hopper)[0].play("Hopper-v5", 0)
    assert not scene.is_oracle[:, 0].all()
    assert np.array_equal(scene.trunk_action.coordinates, scene.action.coordinates[:, 0])
    own = scene.branches[:, 0]
    assert np.array_equal(scene.observation.features[1:], own.next_observation.features[:-1])
    followed = own.reward[-2] + 0.5 * own.score[-1]
    expected = [0.05 * own.score[-2] + 0.95 * followed, own.score[-1]]
    np.testing.assert_allclose(critic_targets(scene)[-2:, 0], expected)


def test_naming_the_default_trunk_makes_no_other_dataset():
    assert DatasetRecipe(**HOPPER, trunk="best").to_json() == DatasetRecipe(**HOPPER).to_json()


def test_a_search_tries_each_discrete_action_equally_often(tmp_path):
    settings = {"simulator": {"name": "gymnasium"}, "tasks": ["CartPole-v1"], "discount": 0.9}
    dataset = make_dataset(tmp_path, scenes_per_task=1, candidates={"random": 0}, **settings)
    assert set(next(dataset.scenes()).action.kind.sum(1)) == {4}
    assert dataset.manifest.shards[0].search
