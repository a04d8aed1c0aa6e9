"""Single runs learn, against controls such as random actions."""

from threading import Event

import pytest

from cil_runtime.api.location import Location
from cil_runtime.api.training import TrainingSpec
from cil_runtime.messages.job import ReportTarget, TrainingJob
from cil_runtime.ranks import Ranks
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.training.trainer import train
from tests.harness.controls import measure
from tests.harness.datasets import make_dataset

pytestmark = pytest.mark.slow


def learn(folder, dataset, **run):
    data, output = str(folder / "dataset"), str(folder / "run")
    make_dataset(folder / "dataset", scenes_per_shard=50, **dataset)
    spec = TrainingSpec(
        datasets=[{"uri": data}], storage={"uri": output}, validation={"checks": 1}, **run
    )
    job = TrainingJob(name="test", spec=spec, datasets=[Location(uri=data)], report=ReportTarget())
    train(job, Reporter(), Ranks(), Event())
    return measure(data, output)


def test_a_hidden_goal_needs_the_gru_and_the_quantiles_are_calibrated(tmp_path):
    figures = learn(
        tmp_path,
        {"tasks": ["remember-goal"], "scenes_per_task": 200},
        epochs=50,
        model={"quantiles": 3},
        sampler={"window": 8},
        evaluation={"episodesPerTask": 25},
    )
    assert figures["success, policy"] >= 85
    assert figures["success, GRU reset"] <= 20
    for level in (17, 50, 83):
        assert figures[f"scores below the {level}% quantile"] == pytest.approx(level, abs=12)


def test_a_policy_learns_to_balance_with_no_expert(tmp_path):
    figures = learn(
        tmp_path,
        {
            "simulator": {"name": "gymnasium"},
            "tasks": ["InvertedPendulum-v5"],
            "scenes_per_task": 30,
        },
        evaluation={"episodesPerTask": 10, "maxSteps": 150},
    )
    assert figures["return, policy"] > 5 * figures["return, random"]
    assert figures["return, policy"] > 2 * figures["return, zero action"]
