"""Runs a script in the second Python, which has the real LeRobot."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_peer(script: Path, folder: Path, *paths: Path) -> None:
    """The script gets `folder`, imports cil and whatever is in `paths`, and must succeed."""
    env = {
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(folder / "cache"),
        "PYTHONPATH": os.pathsep.join(map(str, (ROOT, *paths))),
    }
    done = subprocess.run(
        ["peer-python", "-P", script, folder], env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-4000:]
