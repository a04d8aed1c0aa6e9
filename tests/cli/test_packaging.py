"""The built wheel, installed away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_starter_file_trains_a_policy_from_a_wheel(tmp_path):
    source, environment, work = tmp_path / "source", tmp_path / "venv", tmp_path / "work"
    for folder in ("cil_runtime", "operator"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source)

    # The dependencies are borrowed by a path entry, which doesn't bring the editable install along.
    venv.create(environment, symlinks=True)
    python = environment / "bin/python"
    (packages,) = environment.glob("lib/*/site-packages")
    (wheel,) = tmp_path.glob("*.whl")
    call(
        sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel
    )
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    shipped = {path.relative_to(packages) for path in packages.glob("cil_*/**/*")}
    for base, package in ((source, "cil_runtime"), (source / "operator", "cil_operator")):
        assert {path.relative_to(base) for path in (base / package).rglob("*")} <= shipped

    work.mkdir()
    options = {"cwd": work, "env": {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}}
    imported = call(python, "-c", "import cil_runtime; print(cil_runtime.__file__)", **options)
    assert imported.startswith(str(packages))
    (work / "job.yaml").write_text(call(environment / "bin/cil", "init", **options))
    _, run = json.loads(call(environment / "bin/cil", "run", "job.yaml", "--json", **options))
    assert run["status"]["evaluation"]["successRate"] >= 0.8
