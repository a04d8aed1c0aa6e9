import re
from pathlib import Path

import pytest
import yaml

from cil_runtime.model import load_policy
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


@pytest.mark.parametrize("number", [0, 1, 2], ids=["encoder", "network", "critic"])
def test_the_networks_of_the_guide_train(uneven, tmp_path, monkeypatch, number):
    page = (DOCS / "networks.md").read_text()
    code = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    (tmp_path / "my_network.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    settings = yaml.safe_load(re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)[number])
    train_here(training_job(tmp_path / "run", uneven, epochs=1, **settings))
    weights = load_policy(tmp_path / "run").network.state_dict()
    widths = [len(each) for name, each in weights.items() if name.endswith("layer.bias")]
    # The guide's critic has a layer of its own.
    assert widths == ([128, 64] if number == 2 else [128])
