"""The optimiser's step, and the settings that change how it is computed."""

import copy

import numpy as np
import pytest
import torch

from cil_runtime.api.errors import CilError
from cil_runtime.datasets import open_dataset
from cil_runtime.feed import WeightedRows
from cil_runtime.runs.record import open_run
from cil_runtime.training.optimiser import AdamW
from tests.harness.datasets import make_dataset
from tests.harness.networks import segment, window_of
from tests.harness.training import latest_checkpoint, train_here, train_on_ranks, training_job
from tests.harness.training_simulators import InUnits, named


def test_the_optimiser_is_torchs_adamw():
    ours = torch.nn.Linear(5, 3)
    theirs = copy.deepcopy(ours)
    optimiser = AdamW(ours, {}, weight_decay=0.1)
    reference = torch.optim.AdamW(theirs.parameters(), lr=0.01, weight_decay=0.1)
    for inputs, shrink in zip(torch.randn(4, 2, 5), (1.0, 3.0, 1.0, 8.0), strict=True):
        ours(inputs).square().sum().backward()
        optimiser.step(0.01, shrink)
        reference.zero_grad()
        (theirs(inputs).square().sum() / shrink).backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("size", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_accumulated_windows_give_the_gradient_of_one_long_window(uneven, tmp_path, size):
    gradients = []
    for window, accumulation in ((64, None), (2, 32)):
        spec = {"epochs": 1, "max_gradient_norm": 1e6, "gradient_accumulation": accumulation}
        spec |= {"sampler": {"lanes": 3, "window": window}, "model": {"name": "mlp"}}
        job = training_job(tmp_path / str(window), uneven, **spec)
        report = train_here(job) if size == 1 else train_on_ranks(job, size)
        assert report.training.step == 1
        moments = latest_checkpoint(job).optimiser
        gradients.append({k: v for k, v in moments.items() if k.endswith("/exp_avg")})
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-6)


def test_a_run_in_bfloat16_with_accumulation_resumes_exactly_and_stays_close(uneven, tmp_path):
    spec = {"epochs": 4, "gradient_accumulation": 2}
    full = train_here(training_job(tmp_path / "full", uneven, **spec)).training
    spec["precision"] = "bfloat16"
    half = train_here(training_job(tmp_path / "half", uneven, **spec)).training
    job = training_job(tmp_path / "broken", uneven, **spec)
    with pytest.raises(CilError, match="stopped"):
        train_here(job, stop_at=("training", 3))
    assert train_here(job).training.weights_digest == half.weights_digest != full.weights_digest
    losses = [open_run(tmp_path / name).record.validations[0].loss for name in ("half", "full")]
    assert losses[0] == pytest.approx(losses[1], rel=0.03)


@pytest.mark.slow
def test_a_compiled_run_learns_the_same(uneven, tmp_path):
    """It is traced as usual. Building the C++ as well would take a minute."""
    spec = {"epochs": 1, "model": {"name": "tests.harness.plugin_networks:Plain"}}
    eager = train_here(training_job(tmp_path / "eager", uneven, **spec)).training
    counters = torch._dynamo.utils.counters
    compiled = training_job(tmp_path / "compiled", uneven, workers={"compile": True}, **spec)
    with torch.compiler.set_stance(force_backend="eager"):
        assert train_here(compiled).training.loss == pytest.approx(eager.loss, rel=1e-4)
    assert counters["stats"]["unique_graphs"]


@pytest.mark.parametrize(
    ("objective", "change"),
    [
        ("counterfactual", {"unit": 1e-5}),
        ("counterfactual", {"unit": 1e5}),
        ("counterfactual", {"offset": 100}),
        # As in Fetch, whose features vary by centimetres. Cloning must see them as an MLP does.
        ("cloning", {"unit": 0.01}),
    ],
)
def test_learning_does_not_depend_on_units(tmp_path, objective, change):
    losses = []
    for name, options in (("plain", {}), ("changed", change)):
        make_dataset(tmp_path / name, simulator=named(InUnits, **options), tasks=["go"])
        job = training_job(
            tmp_path / f"{name}-run", tmp_path / name, epochs=10, objective=objective
        )
        losses.append(train_here(job).training.loss)
    assert losses[1] == pytest.approx(losses[0], rel=1e-3)


@pytest.mark.parametrize("objective", ["counterfactual", "cloning"])
def test_the_torch_dataset_has_the_rows_that_a_run_trains_on(uneven, tmp_path, objective):
    scenes = list(open_dataset(uneven).scenes(states=False))
    rows = WeightedRows(scenes, objective)
    [items] = torch.utils.data.DataLoader(rows, batch_size=len(rows))
    train_here(job := training_job(tmp_path, uneven, validation={"fraction": 0}))
    config = latest_checkpoint(job).header.config
    batch = window_of([[segment(scene) for scene in scenes]], config, objective=objective).batch
    seen, targets = batch.observations[batch.targets.row], batch.targets

    def table(*columns):
        return sorted(np.column_stack(columns).tolist())

    features = rows.normalisation.features.apply(items["features"].numpy())
    found = table(features, items["task"], items["coordinates"], items["weight"])
    assert found == table(seen.features, seen.task, targets.action.coordinates, targets.weight)
