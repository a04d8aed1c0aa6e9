"""The worked example, really installed, and used through the command line."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom-simulator"
# The installed script, which unlike `python -m` doesn't have the working directory on its path.
CIL = Path(sys.executable).with_name("cil")


pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plug-in")
    # A build leaves files beside the source.
    source = shutil.copytree(EXAMPLE, folder / "source")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", *offline]
    subprocess.run([*pip, "--target", folder / "site", source], check=True)
    return folder / "site"


def cil(site, cwd, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(site)}
    command = [CIL, *arguments]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def test_it_imports_only_the_public_interface():
    source = (EXAMPLE / "cil_docking.py").read_text()
    assert set(re.findall(r"cil_runtime\S*", source)) == {"cil_runtime.simulators"}


def test_the_check_passes_and_fails_once_velocity_is_forgotten(installed, tmp_path):
    passed = cil(installed, tmp_path, "check-simulator", "docking", "--options", '{"gust": 0.3}')
    assert passed.returncode == 0, passed.stderr
    assert "ok     dock" in passed.stdout

    source = (EXAMPLE / "cil_docking.py").read_text()
    forgetful = source.replace("values[:2], values[2:4],", "values[:2], self._velocity,")
    (tmp_path / "forgetful.py").write_text(forgetful)
    failed = cil(installed, tmp_path, "check-simulator", "forgetful:Docking")
    assert failed.returncode == 1
    assert "the snapshot is incomplete" in failed.stdout


@pytest.mark.parametrize(
    ("options", "message"), [('{"gusts": 1}', "did you mean 'gust'"), ("gust=1", "--options")]
)
def test_bad_options_are_bad_input(installed, tmp_path, options, message):
    result = cil(installed, tmp_path, "check-simulator", "docking", "--options", options)
    assert result.returncode == 2
    assert message in result.stderr


def test_its_yaml_trains_a_policy_that_docks(installed, tmp_path):
    result = cil(installed, tmp_path, "run", EXAMPLE / "docking.yaml", "--json")
    assert result.returncode == 0, result.stderr
    _, run = json.loads(result.stdout)
    assert run["status"]["evaluation"]["successRate"] >= 0.8
