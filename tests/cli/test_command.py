"""The `cil` command's exit codes, messages and imports."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from cil_runtime import __version__
from cil_runtime.cli.manifests.ordering import in_dependency_order
from cil_runtime.cli.manifests.reading import read_manifests
from tests.harness.command import cil, cil_json

ROOT = Path(__file__).parents[2]
STARTER = (ROOT / "cil_runtime/cli/starter.yaml").read_text()


def cil_without(modules, *arguments, stdin=None):
    """The command in a process where importing any of `modules` fails."""
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({modules!r}));"
        "from cil_runtime.cli.app import main; main()"
    )
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True)


def test_version():
    assert cil("--version").stdout == f"cil {__version__}\n"


def test_validated_json_has_the_defaults_and_validates_to_itself():
    printed = cil("validate", "-", "--json", stdin=cil("init").stdout).stdout
    dataset, run = cil_json("validate", "-", stdin=printed)
    assert dataset["spec"]["retries"] == 3
    assert run["spec"]["selection"]["enabled"] is True
    assert cil("validate", "-", "--json", stdin=printed).stdout == printed


@pytest.mark.parametrize("command", ["validate", "run"])
def test_bad_input_exits_with_2_and_no_traceback(command, tmp_path):
    result = cil(command, "-", stdin=STARTER.replace("k: 8", "k: 0"), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == (
        "error: standard input: CILDataset/starter: spec.k: "
        "should be greater than or equal to 1, not 0\n"
    )
    assert not list(tmp_path.iterdir())


def test_what_a_plug_in_prints_stays_out_of_the_json(tmp_path):
    (tmp_path / "loud.py").write_text("from cil_runtime.simulators.toy import Toy; print('Hello')")
    (tmp_path / "job.yaml").write_text(STARTER.replace("name: toy", "name: loud:Toy"))
    assert len(cil_json("validate", "job.yaml", cwd=tmp_path)) == 2


def test_a_refused_endpoint_is_not_repeated():
    result = cil("inspect", "s3://lab/x", "--endpoint-url", "http://me:hunter2@127.0.0.1")
    assert result.returncode == 2
    assert "with no credentials" in result.stderr
    assert "hunter2" not in result.stderr


def test_a_missing_file_is_named():
    result = cil("validate", "nowhere.yaml")
    assert (result.returncode, result.stderr) == (
        2,
        "error: nowhere.yaml: No such file or directory\n",
    )


@pytest.mark.parametrize("arguments", [["--help"], ["validate", ROOT / "examples/mt10.yaml"]])
def test_light_commands_need_no_extra(arguments):
    heavy = ["torch", "ray", "mujoco", "pyarrow", "boto3", "kubernetes", "matplotlib"]
    result = cil_without(heavy, *arguments)
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [["inspect", "toy"], ["verify", "toy-run"], ["evaluate", "toy-run"]], ids=" ".join
)
def test_the_learn_extra_is_enough(arguments):
    others = ["ray", "av", "h5py", "scipy", "metaworld", "mujoco", "matplotlib", "jinja2"]
    command, sample = arguments
    result = cil_without(others, command, ROOT / "tests/fixtures/first-release" / sample)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("tensorboard", ["run", "-"], "learn"),
        ("pyarrow", ["inspect", "x"], "learn"),
        ("matplotlib", ["report", "x", "-o", "x.html"], "report"),
        ("kubernetes", ["doctor"], "operator"),
    ],
)
def test_a_missing_extra_is_named_with_its_command(module, arguments, extra):
    result = cil_without([module], *arguments, stdin=STARTER)
    assert result.returncode == 1
    assert f"pip install 'cil[{extra}]'" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("arguments", [["run", "-"], ["inspect", "x"]], ids=" ".join)
def test_a_pyarrow_that_refuses_numpy_1_is_named_with_its_cure(arguments, tmp_path):
    for name, version in (("numpy", "1.26.4"), ("pyarrow", "26.0.0")):
        (found := tmp_path / f"{name}-{version}.dist-info").mkdir()
        (found / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = cil(*arguments, stdin=STARTER, cwd=tmp_path, env=env)
    assert result.returncode == 1
    assert result.stderr.endswith("beside NumPy 1.26.4: pip install 'pyarrow<26'\n")
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    "example", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.name
)
def test_examples_are_valid_and_whole(example):
    steps = in_dependency_order(read_manifests([str(example)]), complete=True)
    assert steps[-1].manifest.resource.kind in ("CILTrainingRun", "CILLoop")
