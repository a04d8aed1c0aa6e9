"""The data that ranks see, and what the cache costs them."""

from collections import Counter

import numpy as np
import pytest
import torch

from cil_runtime.datasets import open_dataset
from cil_runtime.feed import windows as windows_module
from cil_runtime.feed.cache import SceneCache
from cil_runtime.feed.corpus import Corpus
from cil_runtime.feed.normalisation import fit_normalisation
from cil_runtime.feed.prefetch import prefetched
from cil_runtime.feed.windows import Feed
from cil_runtime.formats.recipes import ModelRecipe, TrainingRecipe
from cil_runtime.model import ModelConfig
from tests.harness.datasets import make_dataset
from tests.harness.networks import toy_network

LANES = 5


class CountingCorpus(Corpus):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.reads = []

    def fetch(self, shard_number):
        self.reads.append(shard_number)
        return super().fetch(shard_number)


@pytest.fixture
def corpus(uneven):
    return CountingCorpus([open_dataset(uneven)], 0.25)


def config_for(corpus, dataset):
    return ModelConfig(
        settings=ModelRecipe(),
        observation_schema=corpus.schema,
        action_spec=corpus.action_spec,
        tasks=corpus.tasks,
        normalisation=fit_normalisation(dataset.scenes()),
    )


@pytest.fixture
def feed_of(uneven):
    corpus = CountingCorpus([open_dataset(uneven)], 0.25)
    config = config_for(corpus, open_dataset(uneven))
    recipe = TrainingRecipe(sampler={"lanes": LANES, "window": 3})

    def feed(lanes=range(LANES), capacity=1 << 30, in_order=True, network=None):
        network = network or (toy_network() if in_order else toy_network(name="mlp"))
        return Feed(corpus, config, recipe, network, lanes, capacity)

    feed.config, feed.corpus = config, corpus

    return feed


def seen(blocks, lanes=LANES):
    """The observations and resets of all windows, `[T, B, ...]`, with zeros for padding."""
    parts = []
    for batch, playing, tallies in prefetched(blocks, torch.device("cpu")):
        resets = batch.reset_before.flatten()[batch.slot, None]
        rows = torch.cat([batch.observations.features[: batch.frames], resets + 1], 1)
        parts.append(torch.zeros(3, lanes, rows.shape[1]))
        if tallies["frames"]:
            laid_out = batch.to_lanes(rows)
            parts[-1][: len(laid_out), slice(None) if playing is None else playing] = laid_out
    return torch.cat(parts)


@pytest.fixture(params=["in order", "shuffled", "mixed"])
def in_order(request, monkeypatch):
    if request.param == "mixed":
        monkeypatch.setattr(Feed, "_open_scenes", lambda _: 2)
    return request.param == "in order"


def test_a_lane_is_the_same_on_any_rank_from_any_step_with_any_cache_or_block(
    feed_of, monkeypatch, in_order
):
    steps = 2 * feed_of().steps_per_epoch
    whole = seen(feed_of(in_order=in_order).training(0, steps))
    for start, lanes, capacity, block in (
        (0, range(1, LANES, 2), 1 << 30, 64),
        (1, range(0, LANES, 4), 0, 2),
        (steps // 2 - 1, range(LANES), 100_000, 1),
        (steps // 2 + 2, range(3, LANES, 8), 100_000, 3),
    ):
        monkeypatch.setattr(windows_module, "_BLOCK_WINDOWS", block)
        blocks = feed_of(lanes, capacity, in_order).training(start, steps)
        assert torch.equal(seen(blocks, len(lanes)), whole[3 * start :, lanes])
    assert not torch.equal(*whole.chunk(2))


def test_training_and_validation_split_the_frames_by_scene(feed_of, uneven, in_order):
    def frames(blocks):
        rows = seen(blocks).flatten(0, 1).numpy()
        return Counter(row[:-1].tobytes() for row in rows if row[-1])

    def stored(held_back):
        scenes = [s for s in open_dataset(uneven).scenes() if (s.index % 4 == 3) == held_back]
        standardised = (feed_of.config.normalisation.apply(scene.observation) for scene in scenes)
        return Counter(row.tobytes() for each in standardised for row in each.features)

    feed = feed_of(in_order=in_order)
    assert frames(feed.training(0, feed.steps_per_epoch)) == stored(held_back=False)
    assert frames(feed.validation()) == stored(held_back=True)


def test_a_long_scene_of_pictures_gives_other_frames_in_each_pass_and_no_more(tmp_path):
    stuck = {"scenes_per_task": 1, "trunk_noise": 1, "max_frames_per_scene": 40}
    datasets = [
        make_dataset(tmp_path / name, k=1, cameras=[{"name": "default", "size": 32}], **settings)
        for name, settings in {"short": {"max_frames_per_scene": 1}, "long": stuck}.items()
    ]
    corpus = Corpus(datasets, 0, ["default"])
    config, short, long = config_for(corpus, datasets[0]), corpus.frames[:-1], corpus.frames[-1]
    assert long > 2

    def frames(passes, **budget):
        recipe = TrainingRecipe(sampler={"lanes": LANES, "window": 3}, **budget)
        feed = Feed(corpus, config, recipe, toy_network(name="mlp"), range(LANES), 1 << 30)
        rows = seen(feed.training(0, passes * feed.steps_per_epoch)).flatten(0, 1).numpy()
        return Counter(row[:-1].tobytes() for row in rows if row[-1])

    every = frames(1, epochs=1)
    assert every.total() == short.sum() + long
    assert frames(1, steps=1).total() == short.sum() + 2
    assert frames(100, steps=1).keys() == every.keys()


def test_frames_are_shuffled_only_for_a_network_without_memory(feed_of):
    queueing = toy_network()
    queueing.shuffled = True
    ordered, shuffled = (seen(feed_of(in_order=each).training(0, 3)) for each in (True, False))
    assert not torch.equal(ordered, shuffled)
    assert torch.equal(seen(feed_of(network=queueing).training(0, 3)), shuffled)


@pytest.mark.parametrize(("fraction", "count"), [(0, 0), (0.1, 0), (0.125, 2), (0.4, 6), (0.5, 8)])
def test_each_task_holds_back_its_share_rounded_down(uneven, fraction, count):
    assert Corpus([open_dataset(uneven)], fraction).held_back.sum() == count


def test_what_fits_in_the_cache_is_read_once(feed_of):
    feed, corpus = feed_of(), feed_of.corpus
    list(feed.training(0, 3 * feed.steps_per_epoch))
    assert sorted(corpus.reads) == list(range(8))


def cache_of(corpus, scenes):
    """A cache that just holds any this many scenes, and its capacity."""
    whole = SceneCache(corpus, 1 << 30, lambda scene: scene)
    list(whole.stream([range(16)]))
    corpus.reads.clear()
    capacity = np.sort(whole.sizes)[-scenes:].sum()
    return SceneCache(corpus, capacity, lambda scene: scene), capacity


def test_scenes_in_use_stay_and_count_against_the_cache(corpus):
    cache, capacity = cache_of(corpus, 6)
    for scenes in cache.stream([[0, 1, 2, 3, number] for number in range(4, 16)]):
        assert {0, 1, 2, 3} < scenes.keys() and cache.sizes.sum() <= capacity
    assert sorted(corpus.reads) == list(range(8))


def test_the_cache_stays_within_its_bound_and_keeps_what_is_needed_soonest(corpus):
    cache, capacity = cache_of(corpus, 3)
    # Two shards of two scenes are in play at a time.
    order = np.arange(16).reshape(4, 2, 2).transpose(0, 2, 1).ravel().tolist()
    for number, scenes in zip(order, cache.stream([[each] for each in order]), strict=True):
        scene = scenes[number]
        assert (scene.task, scene.index) == (corpus.tasks[number // 8], number % 8)
        assert cache.sizes.sum() <= capacity
    assert sorted(corpus.reads) == list(range(8))
