"""`spec.algorithm`: a user's own rule gets all that the built-in ones have."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from cil_runtime.algorithms import load_algorithm
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.resources import CILLoop
from cil_runtime.api.settings import TrainingSettings
from cil_runtime.cli.app import app
from cil_runtime.datasets import open_dataset
from cil_runtime.feed import WeightedRows
from cil_runtime.feed.groups import recipe_of
from cil_runtime.formats.loops import LoopRecord
from cil_runtime.loops.rounds import build_round, identity_of
from cil_runtime.model import load_policy
from cil_runtime.runs.record import open_run
from examples.algorithms.elites import Elites
from tests.algorithms.test_counterfactual import groups_with
from tests.harness.datasets import make_dataset
from tests.harness.loops import loop
from tests.harness.training import train_here, training_job

ROOT = Path(__file__).parents[2]
HERE = "tests.algorithms.rules"
ELITES = "examples.algorithms.elites:Elites"
DATA = {"scenes_per_task": 8, "max_frames_per_scene": 5, "continuation": 1, "discount": 0.9}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    make_dataset(folder := tmp_path_factory.mktemp("data"), **DATA)
    return folder


def stored(**settings):
    return recipe_of(TrainingSettings(**settings)).to_json()


def test_the_package_imports_no_torch():
    code = "import sys, cil_runtime.algorithms as a; a.create_algorithm('counterfactual');"
    subprocess.run([sys.executable, "-c", f"{code} assert 'torch' not in sys.modules"], check=True)


def test_all_the_ways_to_name_one_rule_are_one_recipe():
    assert stored(algorithm={"name": "cloning"}) == stored(objective="cloning")
    assert stored(algorithm={"name": "counterfactual", "options": {"temperature": 1}}) == stored()
    assert "algorithm" not in stored()
    options = {"td_lambda": 0.5, "expertPrior": 0.6}
    named = stored(algorithm={"name": "counterfactual", "options": options})["algorithm"]
    assert named == {"name": "counterfactual", "options": {"tdLambda": 0.5}}


def test_the_guides_rule_trains_and_its_policy_loads_without_it(data, tmp_path, monkeypatch):
    page = (ROOT / "docs/algorithms.md").read_text()
    (tmp_path / "my_rule.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    spec = yaml.safe_load(re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)[1])["spec"]
    report = train_here(training_job(tmp_path / "run", data, **spec))
    assert report.counters["selection_rows_dropped"] > 0
    assert report.counters["selection_groups"] == report.counters["sampler_frames"]
    assert not report.counters["sampler_units.critic"]

    (tmp_path / "my_rule.py").unlink()
    del sys.modules["my_rule"]
    assert open_run(tmp_path / "run").record.format_version == 3
    assert load_policy(tmp_path / "run").config.discount is None


def test_neither_shards_nor_a_resume_change_a_rule_that_pools_its_frames(data, tmp_path):
    spec = {"algorithm": {"name": f"{HERE}:Standardised"}, "epochs": 3}
    whole = train_here(training_job(tmp_path / "whole", data, **spec)).training
    make_dataset(tmp_path / "data", scenes_per_shard=5, **DATA)
    job = training_job(tmp_path / "resumed", tmp_path / "data", **spec)
    with pytest.raises(CilError, match="stopped by a signal"):
        train_here(job, stop_at=("training", 2))
    assert train_here(job).training.weights_digest == whole.weights_digest
    assert load_policy(tmp_path / "whole").config.discount == 0.9
    with pytest.raises(CilError, match="holds another run: algorithm is"):
        train_here(training_job(tmp_path / "whole", data, epochs=3))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raises", r'rules.py", line \d+.*KeyError'),
        ("array", "must return Targets, not ndarray"),
        ("list", "weight must be a numpy array"),
        ("shape", r"weight has the shape \(\d,\), and must have \(\d, 8\)"),
        ("negative", "weight is negative"),
        ("nan", "returns is not finite"),
        ("outcomes", "outcome_returns needs returns"),
    ],
)
def test_a_broken_rule_is_named_before_anything_is_stored(data, tmp_path, fault, message):
    algorithm = {"name": f"{HERE}:Broken", "options": {"fault": fault}}
    with pytest.raises(CilError, match=f"(?s){message}") as caught:
        train_here(training_job(tmp_path, data, algorithm=algorithm))
    assert caught.value.reason is Reason.ALGORITHM_FAILED
    assert not list(tmp_path.rglob("*.json"))


@pytest.mark.parametrize("kind", ["CILTrainingRun", "CILLoop"])
@pytest.mark.parametrize(
    ("algorithm", "message"),
    [
        ({"name": "clonning"}, "spec.algorithm.name: unknown algorithm 'clonning'; did you mean"),
        ({"name": "absent:Rule"}, "spec.algorithm.name: can't load 'absent:Rule'"),
        ({"name": "json:JSONDecoder"}, "is not an algorithm"),
        ({"name": "cil_runtime.algorithms:Algorithm"}, "is not an algorithm"),
        ({"name": ELITES, "options": {"elites": 0}}, "spec.algorithm.options.elites: should be"),
        ({"name": f"{HERE}:Broken", "options": {"falt": ""}}, "did you mean 'fault'"),
        ({"name": ELITES}, "objective: cloning and algorithm name different rules"),
    ],
)
def test_validate_refuses_what_could_not_run(kind, algorithm, message):
    training = {"objective": "cloning"} if "objective" in message else {}
    resource = loop(algorithm=algorithm, training=training)
    if kind == "CILTrainingRun":
        spec = {"datasets": [{"uri": "data"}], "storage": {"uri": "run"}, "algorithm": algorithm}
        resource |= {"kind": kind, "spec": spec | training}
    result = CliRunner().invoke(app, ["validate", "-"], input=yaml.safe_dump(resource))
    assert result.exit_code and message in f"{result.output}{result.exception}"


def test_a_rule_is_found_by_its_entry_point(tmp_path, monkeypatch):
    (info := tmp_path / "lab-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[cil.algorithms]\nelites = {ELITES}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert load_algorithm("elites") is Elites


def test_a_loop_gives_its_algorithm_to_every_round_and_stores_it():
    algorithm = {"name": ELITES, "options": {"elites": 2}}
    own, plain = (CILLoop.model_validate(loop(**spec)) for spec in ({"algorithm": algorithm}, {}))
    assert all(build_round(own, n).run.spec.algorithm.to_json() == algorithm for n in (1, 2))
    record = LoopRecord(identity=identity_of(own))
    assert record.format_version == 3
    assert LoopRecord.parse(record.model_dump_json().encode(), "") == record
    assert "algorithm" not in identity_of(plain).to_json()


def test_the_example_weighs_its_elites_by_rank(data):
    weight = Elites({"elites": 2}).targets(groups_with([[5, 1, 9, 5], [3, 3, 3, 3]])).weight
    second, first = np.log([1.25, 2.5]) / np.log(1.25 * 2.5)
    np.testing.assert_allclose(weight, [[second, 0, first, 0], [1, 0, 0, 0]])
    scenes = list(open_dataset(data).scenes())
    assert len(WeightedRows(scenes, algorithm={"name": ELITES})) < len(WeightedRows(scenes))
