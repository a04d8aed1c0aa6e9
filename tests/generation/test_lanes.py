"""Scenes played side by side, and scores that end with the critic's value."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from cil_runtime.api.errors import CilError
from cil_runtime.api.location import Location
from cil_runtime.branching.lanes import LanePlayer
from cil_runtime.branching.player import ScenePlayer
from cil_runtime.branching.replay import replay_groups
from cil_runtime.branching.start import start_player
from cil_runtime.datasets import open_dataset
from cil_runtime.datasets.digests import scene_arrays
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.model import load_policy
from cil_runtime.model.config import Moments
from tests.generation.test_player import EVERY_TYPE, Line, Untaught
from tests.harness.datasets import make_dataset
from tests.harness.networks import critic_targets, segment, toy, toy_policy, window_of
from tests.harness.training import train_here, training_job
from tests.simulators import faulty

HOPPER = {"simulator": {"name": "gymnasium", "options": {"stepsPerDecision": 4}}}
HOPPER |= {"tasks": ["Hopper-v5"], "continuation": 1, "max_frames_per_scene": 20, "k": 4}


def recipe(**settings):
    return DatasetRecipe(simulator={"name": "test"}, tasks=["walk"], **settings)


@pytest.fixture(scope="module")
def hopper(tmp_path_factory):
    """A policy whose critic has learned discounted returns."""
    folder = tmp_path_factory.mktemp("hopper")
    make_dataset(folder / "data", discount=0.9, **HOPPER)
    train_here(training_job(folder / "run", folder / "data", model={"name": "mlp"}))
    return Location(uri=str(folder / "run"))


@pytest.mark.parametrize(
    ("simulator", "task", "policy"),
    [(Line, "walk", None), (toy, "sort-objects", toy_policy)],
)
def test_a_batch_holds_what_one_branch_at_a_time_does(simulator, task, policy):
    settings = recipe(max_frames_per_scene=7, candidates=EVERY_TYPE), policy and policy()
    together = LanePlayer(simulator(), *settings, lanes=1).play(task, 3)
    alone = ScenePlayer(simulator(), *settings).play(task, 3)
    assert (together.frames, together.simulator_steps > 0) == (alone.frames, True)
    for (name, found), (_, wanted) in zip(*map(scene_arrays, (together, alone)), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-3, err_msg=name)


def test_a_digest_does_not_depend_on_shards_or_growth_and_groups_replay(hopper, tmp_path):
    settings = {"policy": hopper, "discount": 0.9, **HOPPER}
    whole = make_dataset(tmp_path / "whole", scenes_per_task=13, scenes_per_shard=13, **settings)
    make_dataset(tmp_path / "grown", scenes_per_task=4, scenes_per_shard=3, **settings)
    grown = make_dataset(tmp_path / "grown", scenes_per_task=13, scenes_per_shard=3, **settings)
    assert grown.manifest.content_digest == whole.manifest.content_digest
    assert (whole.manifest.identity.lanes, whole.manifest.format_version) == (10, 2)
    assert len({entry.frames for entry in whole.scene_entries()}) > 1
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
        player = LanePlayer(toy(), recipe(discount=0.9, max_frames_per_scene=1), policy, lanes=1)
        scores.append(player.play("sort-objects", 0).branches.score)
    assert np.array_equal(*scores)


def test_a_discounted_success_earns_its_reward_for_ever():
    settings = recipe(discount=0.5, continuation=1, trunk_noise=0)
    score = LanePlayer(Line(), settings, None, lanes=1).play("walk", 0).branches.score[:, 0]
    assert score.tolist() == [0.5 + 0.5, 1 + 0.75, 1.5 + 1, 2 + 1.25, 2.5 + 0.5 * 20, 20]


def test_the_critics_target_looks_along_the_trunk_of_a_search():
    settings = recipe(discount=0.5, continuation=0, max_frames_per_scene=3)
    scene = LanePlayer(Untaught(), settings, None, lanes=1).play("walk", 0)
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
    values = policy.value_batch("Hopper-v5", scene.observation, policy.initial_state())[:, 0]
    assert values.mean() == pytest.approx(returns.mean(), rel=0.3)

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


def test_a_dataset_goes_on_in_the_way_that_it_was_begun(hopper):
    settings = DatasetRecipe(**HOPPER)
    player, identity = start_player(settings, hopper)
    assert (type(player), identity.generator_version) == (LanePlayer, 2)
    older = identity.model_copy(update={"generator_version": 1, "lanes": None})
    player, found = start_player(settings, hopper, begun=older)
    assert (type(player), found) == (ScenePlayer, older)


def test_a_simulator_that_reuses_its_arrays_is_still_refused():
    with pytest.raises(CilError, match="overwrote an observation"):
        LanePlayer(faulty.ReusesBuffer({}), recipe(discount=0.9), None, 1).play("sort-objects", 0)


def test_a_search_tries_each_discrete_action_equally_often(tmp_path):
    settings = {"simulator": {"name": "gymnasium"}, "tasks": ["CartPole-v1"], "discount": 0.9}
    dataset = make_dataset(tmp_path, scenes_per_task=1, candidates={"random": 0}, **settings)
    assert set(next(dataset.scenes()).action.kind.sum(1)) == {4}
    assert dataset.manifest.shards[0].search


def test_a_search_without_a_policy_stays_around_doing_nothing():
    scene = LanePlayer(Untaught(), recipe(discount=0.9), None, lanes=1).play("walk", 0)
    assert scene.trunk_action.coordinates.any() and not scene.action.coordinates[:, 0].any()
