"""A dataset in format 1, which every later release must open. Never regenerate it."""

from pathlib import Path

import numpy as np

from cil_runtime.datasets import open_dataset
from cil_runtime.datasets.integrity import find_damage
from cil_runtime.generation.worker import start_player

FROZEN = Path(__file__).parents[1] / "fixtures/dataset-v1"


def test_both_of_its_versions_open_with_their_digests():
    first, latest = open_dataset(FROZEN, version=1), open_dataset(FROZEN)
    assert first.manifest.content_digest.startswith("sha256:28438371cc2581ca")
    assert latest.manifest.content_digest.startswith("sha256:91de8ac629b9807d")
    assert list(find_damage(first)) == list(find_damage(latest)) == []
    assert sum(table.num_rows for table in latest.records()) == 36
    scores = next(latest.scenes()).branches.score[0].tolist()
    assert scores == [4.096569288257481, 3.2357549093943487, 3.2357549093943487]


def test_scenes_change_only_with_a_version():
    """Otherwise a resume would mix two kinds of scene under one fingerprint."""
    dataset = open_dataset(FROZEN)
    player, identity = start_player(dataset.manifest.identity.recipe, None)

    def alike(stored):
        fresh = player.play(stored.task, stored.index)
        pairs = (
            (fresh.branches.score, stored.branches.score),
            (fresh.action.coordinates, stored.action.coordinates),
            (fresh.branches.next_observation.bodies, stored.branches.next_observation.bodies),
        )
        return all(a.shape == b.shape and np.allclose(a, b, atol=1e-6) for a, b in pairs)

    assert identity != dataset.manifest.identity or all(map(alike, dataset.scenes())), (
        "raise GENERATOR_VERSION or the toy simulator's version"
    )
