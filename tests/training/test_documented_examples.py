import re
from pathlib import Path

import pytest

from cil_runtime.simulators import registry
from tests.harness.training import train_here, training_job

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["library.md", "run-format.md"])
def test_the_python_on_a_page_runs_and_its_assertions_hold(uneven, tmp_path, monkeypatch, page):
    train_here(training_job(tmp_path / "cil-data/run", uneven, epochs=1))
    (tmp_path / "cil-data/dataset").symlink_to(uneven)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_registered", {})
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, {"__name__": page})
