"""A run of format 2 whose critic learned logarithms.

`fixtures/log-critic-v2/made-by.yaml` made the sample. Never regenerate it.
"""

import json
from pathlib import Path

import numpy as np

from cil_runtime.datasets import open_dataset
from cil_runtime.formats.fingerprints import fingerprint_of
from cil_runtime.model import load_policy
from cil_runtime.runs.checkpoint import Checkpoint
from cil_runtime.runs.record import open_run

SAMPLE = Path(__file__).parents[1] / "fixtures/log-critic-v2"


def test_it_opens_whole_and_gives_the_values_that_it_did():
    run, policy = open_run(SAMPLE / "run"), load_policy(SAMPLE / "run")
    pinned = json.loads((SAMPLE / "pinned.json").read_text())
    assert run.damage() == [] and fingerprint_of(run.record.recipe) == pinned["recipe"]
    checkpoint = Checkpoint.read(run.store, run.record.checkpoints[-1])
    assert checkpoint.header.config.normalisation.log_score

    scene = next(open_dataset(SAMPLE / "swings").scenes())
    values = policy.value_batch(scene.task, scene.observation, policy.initial_state())
    np.testing.assert_allclose(values[:, 0], pinned["values"], rtol=1e-4)
