import subprocess
import sys

import pytest

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.simulators import registry
from cil_runtime.simulators.registry import (
    canonical_options,
    create_simulator,
    load_simulator,
    register_simulator,
    resolve_tasks,
)
from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.simulators.toy import Toy


@pytest.mark.parametrize(
    ("name", "options", "tasks", "message"),
    [
        ("metawrld", {}, [], "unknown simulator 'metawrld'; did you mean 'metaworld'?"),
        ("zzz", {}, [], "installed: toy, metaworld, gymnasium"),
        ("toy", {}, ["sort-object"], "no task 'sort-object'; did you mean 'sort-objects'?"),
        ("toy", {}, ["zzz"], "it has push-to-goal, pick-and-place"),
        ("toy", {"maxStep": 3}, [], "options.maxStep: unknown option; did you mean 'maxSteps'?"),
        ("metaworld", {}, ["MT-10"], "did you mean 'MT10'?"),
        ("metaworld", {"expertBiass": {}}, [], "did you mean 'expertBias'?"),
        ("gymnasium", {}, ["Hoper-v5"], "did you mean 'Hopper-v5'?"),
        ("gymnasium", {}, ["Hopper-v5", "Ant-v5"], "give each a dataset of its own"),
        ("json:Missing", {}, [], "can't load 'json:Missing'"),
        ("no_such_module:Sim", {}, [], "No module named 'no_such_module'"),
        ("tests.simulators.faulty:RefusesOptions", {}, [], "options: gravity must be positive"),
        ("a b:c", {}, [], "can't load 'a b:c'"),
        ("json:loads", {}, [], "'json:loads' is not a simulator"),
    ],
)
def test_bad_settings_are_refused_with_the_fix(name, options, tasks, message):
    with pytest.raises(CilError) as raised:
        resolve_tasks(name, options, tasks)
    assert raised.value.reason is Reason.INVALID_SETTINGS
    assert message in raised.value.message


BIAS = {"object": [0.02, 0, 0], "goal": [0.03, 0, 0]}
PUCK = {"shape": "puck", "goal": {}}


@pytest.mark.parametrize(
    ("name", "typed", "stored"),
    [
        ("metaworld", {}, {}),
        ("metaworld", {"stepsPerDecision": 4, "expertBias": {"goal": [0, 0, 0]}}, {}),
        ("metaworld", {"expert_bias": BIAS}, {"expertBias": BIAS}),
        ("gymnasium", {"environment": "Ant-v5", "arguments": {}}, {}),
        ("gymnasium", {"steps_per_decision": 2.0}, {"stepsPerDecision": 2}),
        (
            "toy",
            {"max_steps": 80, "tasks": {"t": {"objects": [PUCK | {"count": [1, 1]}], "delay": 0}}},
            {"tasks": {"t": {"objects": [PUCK]}}},
        ),
        ("tests.generation.scripted:Scripted", {"folder": "x"}, {"folder": "x"}),
    ],
)
def test_options_that_mean_the_same_are_stored_alike(name, typed, stored):
    assert canonical_options(name, typed) == canonical_options(name, stored) == stored


def test_suites_expand_in_order_without_repeats():
    tasks = resolve_tasks("metaworld", {}, ["push-v3", "MT10", "hammer-v3"])
    assert (len(tasks), tasks[0], tasks[-1]) == (11, "push-v3", "hammer-v3")


def test_a_missing_extra_is_named_with_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "robosuite.environments.base", None)
    with pytest.raises(CilError, match=r"'robosuite.*pip install 'cil\[robosuite\]'") as raised:
        create_simulator("robosuite", {}, ["Lift"])
    assert raised.value.reason is Reason.MISSING_EXTRA


def test_a_registered_name_resolves_but_cannot_hide_a_built_in(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    register_simulator("mine", Toy)
    assert isinstance(create_simulator("mine", {}), Toy)
    with pytest.raises(CilError, match="built-in"):
        register_simulator("toy", Toy)


def test_an_import_path_is_found_in_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "local_table.py").write_text("from cil_runtime.simulators.toy import Toy as Table")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    assert load_simulator("local_table:Table") is Toy


def test_checking_tasks_imports_nothing_heavy():
    script = """
import sys
from cil_runtime.simulators import render_mujoco
from cil_runtime.simulators.registry import resolve_tasks
for name, task in [("toy", "sort-objects"), ("metaworld", "MT50"), ("gymnasium", "Ant-v5")]:
    resolve_tasks(name, {}, [task])
print([name for name in ("mujoco", "gymnasium", "torch", "ray") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_seeds_are_distinct_and_each_split_has_its_own_range():
    ranges = [
        {scene_seed(split, seed, task, i) for seed in (0, 1) for task in "ab" for i in range(200)}
        for split in ("train", "validation", "test")
    ]
    assert [len(seeds) for seeds in ranges] == [800] * 3
    train, validation, test = ranges
    assert min(train) >= 0 and max(train) < min(validation)
    assert max(validation) < min(test) and max(test) < 2**63


def test_seeds_never_change():
    assert scene_seed("train", 0, "push-v3", 0) == 2263018655286269959
