"""Pruning deletes what the loop wrote, and nothing else."""

import shutil
from pathlib import Path

from cil_runtime.loops.pruning import delete_round
from cil_runtime.storage import open_store
from tests.harness.datasets import files_in

SAMPLE = Path(__file__).parents[1] / "fixtures/format-2/loop"


def test_a_whole_round_goes(tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "loop")
    first, *others = sorted((tmp_path / "loop/rounds").iterdir())
    delete_round(open_store(tmp_path / "loop"), int(first.name))
    assert sorted((tmp_path / "loop/rounds").iterdir()) == others


def test_notes_and_all_that_links_lead_to_stay(tmp_path):
    for name in ("loop", "other"):
        shutil.copytree(SAMPLE, tmp_path / name)
    own, others = (min((tmp_path / name / "rounds").iterdir()) for name in ("loop", "other"))
    before = files_in(tmp_path / "other")
    shutil.rmtree(own / "dataset")
    (own / "dataset").symlink_to(others / "dataset")
    (own / "borrowed").symlink_to(others)
    (own / "run/notes.txt").write_text("mine")
    (own.parent / "900").symlink_to(others)

    for number in (int(own.name), 900):
        delete_round(open_store(tmp_path / "loop"), number)
    assert files_in(tmp_path / "other") == before
    assert [path.name for path in (own / "run").iterdir()] == ["notes.txt"]
    assert sorted(path.name for path in own.iterdir()) == ["borrowed", "dataset", "run"]
