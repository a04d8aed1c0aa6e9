"""Where a teacher's decisions are brief, a candidate lasts for several of them."""

import numpy as np
import pytest

from cil_runtime import learn
from cil_runtime.datasets import open_dataset
from tests.harness.apiserver import REPOSITORY
from tests.harness.command import cil
from tests.online import puzzles
from tests.online.puzzles import gliding, play

pytestmark = pytest.mark.slow


def steps_of_a_candidate(folder):
    scenes = open_dataset(str(folder / "rounds/001/dataset")).scenes()
    with np.load(next(folder.glob("rounds/*/position.npz"))) as position:
        left, after = (
            position[f"position.replay.frames.{name}"] for name in ("left", "left_after")
        )
    return (left[..., None] - after).max(), max(scene.frames for scene in scenes)


def test_the_result_acts_at_every_step_and_what_is_stored_replays(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    result = learn(gliding, policy=puzzles.beside_home, steps=150_000, uri=tmp_path)
    assert result.baseline.beaten
    assert play(result.agent, gliding, 20)[0] > 0.6 * result.baseline.mean_return
    assert result.policy.config.action_spec.durations == (1,)
    # No stored frame is said to follow from a decision that was only the first of four.
    assert steps_of_a_candidate(tmp_path) == (4, 1)
    replay = cil("verify", "rounds/002/dataset", "--replay", "50", cwd=tmp_path)
    assert replay.returncode == 0, replay.stderr

    again = learn(gliding, policy=tmp_path, steps=8000, uri=tmp_path / "again")
    assert again.baseline.mean_return == pytest.approx(result.evaluation.mean_return, rel=1e-3)
    assert steps_of_a_candidate(tmp_path / "again") == (4, 1)


def test_a_teacher_with_memory_sees_every_step(tmp_path):
    learn(gliding, policy=puzzles.Hesitant, steps=8000, uri=tmp_path)
    assert steps_of_a_candidate(tmp_path)[0] == 1
