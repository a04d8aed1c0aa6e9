"""The data that ranks see, and what the cache costs them."""

from collections import Counter

import numpy as np
import pytest
import torch

from cil_runtime.datasets import open_dataset
from cil_runtime.feed.cache import SceneCache
from cil_runtime.feed.corpus import Corpus
from cil_runtime.feed.normalisation import fit_normalisation
from cil_runtime.feed.windows import Feed, prefetched
from cil_runtime.formats.recipes import ModelRecipe, TrainingRecipe
from cil_runtime.model import ModelConfig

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


@pytest.fixture
def feed_of(corpus, uneven):
    config = ModelConfig(
        settings=ModelRecipe(),
        observation_schema=corpus.schema,
        action_spec=corpus.action_spec,
        tasks=corpus.tasks,
        normalisation=fit_normalisation(open_dataset(uneven).scenes()),
    )
    recipe = TrainingRecipe(sampler={"lanes": LANES, "window": 3})

    def feed(lanes=range(LANES), capacity=1 << 30):
        return Feed(corpus, SceneCache(corpus, capacity), config, recipe, lanes)

    return feed


def seen(windows):
    """The observations and resets of all windows, `[T, B, ...]`."""
    parts = [
        (window.batch.trunk.features, window.batch.reset_before[..., None]) for window in windows
    ]
    return torch.cat([torch.cat(part, dim=-1) for part in parts])


def test_a_lane_is_the_same_on_any_rank_from_any_step_with_any_cache(feed_of):
    steps = 2 * feed_of().steps_per_epoch
    whole = seen(feed_of().training(0, steps))
    for start, lanes, capacity in (
        (0, range(1, LANES, 2), 1 << 30),
        (1, range(0, LANES, 4), 0),
        (steps // 2 - 1, range(LANES), 100_000),
        (steps // 2 + 2, range(3, LANES, 8), 100_000),
    ):
        with prefetched(feed_of(lanes, capacity).training(start, steps)) as windows:
            assert torch.equal(seen(windows), whole[3 * start :, lanes])
    assert not torch.equal(*whole.chunk(2))


def test_training_and_validation_split_the_frames_by_scene(feed_of, uneven):
    def frames(windows):
        rows = seen(windows)[..., :-1].flatten(0, 1).numpy()
        return Counter(row.tobytes() for row in rows if row.any())

    def stored(held_back):
        scenes = [s for s in open_dataset(uneven).scenes() if (s.index % 4 == 3) == held_back]
        return Counter(row.tobytes() for scene in scenes for row in scene.observation.features)

    feed = feed_of()
    assert frames(feed.training(0, feed.steps_per_epoch)) == stored(held_back=False)
    assert frames(feed.validation()) == stored(held_back=True)


@pytest.mark.parametrize(("fraction", "count"), [(0, 0), (0.1, 0), (0.125, 2), (0.4, 6), (0.5, 8)])
def test_each_task_holds_back_its_share_rounded_down(uneven, fraction, count):
    assert Corpus([open_dataset(uneven)], fraction).held_back.sum() == count


def test_what_fits_in_the_cache_is_read_once(feed_of, corpus):
    feed = feed_of()
    list(feed.training(0, 3 * feed.steps_per_epoch))
    assert sorted(corpus.reads) == list(range(8))


def test_the_cache_stays_within_its_bound_and_keeps_what_is_needed_soonest(corpus):
    unbounded = SceneCache(corpus, 1 << 30)
    list(unbounded.stream(range(16)))
    corpus.reads.clear()
    cache = SceneCache(corpus, unbounded.size // 3)
    # Two shards of two scenes are in play at a time.
    order = np.arange(16).reshape(4, 2, 2).transpose(0, 2, 1).ravel().tolist()
    for number, scene in zip(order, cache.stream(order), strict=True):
        assert (scene.task, scene.index) == (corpus.tasks[number // 8], number % 8)
        assert cache.size <= unbounded.size // 3
    assert sorted(corpus.reads) == list(range(8))
