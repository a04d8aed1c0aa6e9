"""What a round of a local loop costs when it has next to nothing to simulate or learn."""

import json
import subprocess
import sys
import tempfile
import time
from datetime import datetime

ROUNDS = 40
SPEC = {
    "rounds": ROUNDS,
    "dataset": {
        "simulator": {"name": "gymnasium"},
        "tasks": ["HalfCheetah-v5"],
        "scenesPerTask": 2,
        "maxFramesPerScene": 1,
        "k": 2,
        "continuation": 0,
        "storage": {"scenesPerShard": 1},
    },
    "training": {"epochs": 1, "evaluation": {"episodesPerTask": 1, "maxSteps": 2}},
    "storage": {"uri": "loop"},
}


def timed_run(folder: str) -> tuple[float, list[datetime]]:
    """The seconds that `cil run` takes, and when each round ended."""
    head = {"apiVersion": "cil.dev/v1alpha1", "kind": "CILLoop", "metadata": {"name": "empty"}}
    command = [sys.executable, "-m", "cil_runtime.cli", "run", "-", "--json"]
    manifest = json.dumps(head | {"spec": SPEC}).encode()
    began = time.perf_counter()
    printed = subprocess.check_output(command, input=manifest, cwd=folder)
    history = json.loads(printed)[0]["status"]["history"]
    return time.perf_counter() - began, [datetime.fromisoformat(r["finishedAt"]) for r in history]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        total, ends = timed_run(folder)
        again, _ = timed_run(folder)
    each = (ends[-1] - ends[0]).total_seconds() / (ROUNDS - 1)
    print(f"once {total - ROUNDS * each:.1f} s, each round {each:.2f} s, all stored {again:.1f} s")


if __name__ == "__main__":
    main()
