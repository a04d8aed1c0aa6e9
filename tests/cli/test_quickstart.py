"""The example behind `make demo`, as written."""

from pathlib import Path

import pytest

from tests.harness.command import cil_json

QUICKSTART = Path(__file__).parents[2] / "examples/quickstart.yaml"


@pytest.mark.slow
def test_the_quickstart_learns_to_push(tmp_path):
    _, run = cil_json("run", QUICKSTART, cwd=tmp_path)
    evaluation = run["status"]["evaluation"]
    assert evaluation["episodes"] == 50
    assert evaluation["successRate"] >= 0.8
