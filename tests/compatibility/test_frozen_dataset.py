"""A dataset in format 1, which every later release must open. Never regenerate it."""

from pathlib import Path

from cil_runtime.datasets import open_dataset
from cil_runtime.datasets.integrity import find_damage

FROZEN = Path(__file__).parents[1] / "fixtures/dataset-v1"


def test_both_of_its_versions_open_with_their_digests():
    first, latest = open_dataset(FROZEN, version=1), open_dataset(FROZEN)
    assert first.manifest.content_digest.startswith("sha256:28438371cc2581ca")
    assert latest.manifest.content_digest.startswith("sha256:91de8ac629b9807d")
    assert list(find_damage(first)) == list(find_damage(latest)) == []
    assert sum(table.num_rows for table in latest.records()) == 36
    scores = next(latest.scenes()).branches.score[0].tolist()
    assert scores == [4.096569288257481, 3.2357549093943487, 3.2357549093943487]
