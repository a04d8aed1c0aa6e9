"""A policy of format 2 that carries its text encoder and tokenizer.

`fixtures/instructions-v2/made-by.yaml` made the sample. Never regenerate it.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cil_runtime.model import load_policy
from cil_runtime.simulators import create_simulator

SAMPLE = Path(__file__).parents[1] / "fixtures/instructions-v2"


def answer(policy, sentence):
    seen = create_simulator("toy", {}).reset("fetch-red", 3)
    picture = np.arange(16 * 16 * 3).astype(np.uint8).reshape(16, 16, 3)
    seen = replace(seen, images={"default": picture}, instruction=sentence)
    return policy.act("fetch-red", seen, policy.initial_state())[0].coordinates


@pytest.mark.slow
def test_it_answers_each_sentence_as_it_did():
    policy, pinned = (
        load_policy(SAMPLE / "policy"),
        json.loads((SAMPLE / "pinned.json").read_text()),
    )
    assert policy.weights_digest == pinned["weightsDigest"]
    answers = [answer(policy, sentence) for sentence in pinned["actions"]]
    np.testing.assert_allclose(answers, list(pinned["actions"].values()), atol=2e-5)
    assert not np.allclose(*answers, atol=1e-4)
