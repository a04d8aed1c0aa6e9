"""What a stored loop gives to those who take it for a dataset, or ask for its score again."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq

from cil_runtime.api.results import Baseline, Score
from cil_runtime.cli.export import export
from cil_runtime.datasets import open_dataset
from cil_runtime.loops import finished
from cil_runtime.loops.stored import find_loop
from cil_runtime.runs.record import open_run
from cil_runtime.storage import open_store
from tests.harness.training import train_here, training_job

SAMPLE = Path(__file__).parents[1] / "fixtures/format-2/loop"
ROUNDS = sorted(SAMPLE.glob("rounds/*/dataset"))


def test_a_loop_is_read_and_exported_as_the_scenes_of_its_rounds(tmp_path):
    whole = open_dataset(SAMPLE)
    seeds = [scene.seed for each in ROUNDS for scene in open_dataset(each).scenes()]
    assert len(ROUNDS) > 1
    assert [scene.seed for scene in whole.scenes()] == seeds
    assert sum(table.num_rows for table in whole.records(["score"])) == whole.manifest.records
    export(str(SAMPLE), "lerobot", tmp_path)
    assert pq.read_table(tmp_path / "data").num_rows == whole.manifest.groups


def test_a_run_learns_from_a_loop_as_from_its_rounds(tmp_path):
    for name, datasets in (("whole", [SAMPLE]), ("rounds", ROUNDS)):
        train_here(training_job(tmp_path / name, *datasets, steps=2))
    whole, rounds = (open_run(tmp_path / name).record for name in ("whole", "rounds"))
    assert (whole.datasets, whole.result) == (rounds.datasets, rounds.result)


def test_a_stale_score_is_marked_in_a_loops_status(monkeypatch):
    stored = find_loop(open_store(SAMPLE))
    assert stored.status().evaluation.stale is None
    monkeypatch.setattr(finished, "why_stale", lambda *_: "it has drifted")
    finished.confirm_rounds(stored)
    assert stored.status().evaluation.stale == "it has drifted"


def test_a_baseline_is_kept_while_its_round_is_the_best(tmp_path):
    store = open_store(shutil.copytree(SAMPLE, tmp_path / "loop"))
    stored = find_loop(store)
    best, other = sorted(stored.history, key=lambda each: each.round != stored.record.best_round)
    beaten = Baseline(episodes=5, mean_return=1, source="expert", return_difference=2, beaten=True)
    stored.put(best, baseline=beaten)
    stored.put(other)
    assert find_loop(store).status().baseline == beaten
    perfect = Score(episodes=5, mean_return=1e9, success_rate=1)
    stored.put(other.model_copy(update={"validation": perfect}))
    assert find_loop(store).status().baseline is None
