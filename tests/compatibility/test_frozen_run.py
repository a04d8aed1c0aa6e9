"""Every later release must open the runs in `fixtures/run-v1`. Never regenerate them."""

import shutil
from pathlib import Path

from cil_runtime.model import load_policy
from cil_runtime.runs.record import open_run
from tests.harness.training import train_here, training_job

FIXTURES = Path(__file__).parent.parent / "fixtures"


def rerun(name, folder):
    shutil.copytree(FIXTURES / "run-v1" / name, folder, dirs_exist_ok=True)
    recipe = open_run(folder).record.recipe
    return train_here(
        training_job(folder, FIXTURES / "dataset-v1", **recipe.model_dump(by_alias=False))
    )


def test_a_finished_run_is_read_and_recognised(tmp_path):
    run = open_run(FIXTURES / "run-v1/finished")
    assert run.damage() == []
    assert run.curves()["evaluation/mean_return"][0][0] == run.record.total_steps
    report = rerun("finished", tmp_path)
    assert "training_steps" not in report.counters
    assert report.training.evaluation.episodes == 2
    assert report.training.weights_digest == load_policy(str(tmp_path)).weights_digest


def test_a_stopped_run_resumes_from_its_checkpoint(tmp_path):
    report = rerun("stopped", tmp_path)
    assert report.counters["training_steps"] == report.training.step - 1
    assert open_run(tmp_path).curves()["training/loss"][0][0] == 1
