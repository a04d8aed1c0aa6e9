"""How quickly `cil` answers, and what refusing a hostile file costs.

Each figure stands beside a bare `python -c "import torch, ray"` from the same run.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CIL = [sys.executable, "-m", "cil_runtime.cli"]
EXAMPLE = Path(__file__).parent.parent / "examples/mt10.yaml"
BOMB = ["a0: &a0 x", *(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30))]
HEADER = "apiVersion: cil.dev/v1alpha1\nkind: CILDataset\nmetadata: {name: a}\nspec:\n  tasks: "
HOSTILE = {
    "a million nested lists": "[" * 1_000_000,
    "an alias bomb": "\n".join(BOMB),
    "two million values": "[" + "1," * 2_000_000 + "]",
    "a list of wrong tasks, just under the limit": HEADER + "[" + "1," * 90_000 + "]",
}


def measure(command, exit_code):
    """The median seconds and the peak megabytes of five runs."""
    seconds, megabytes = [], []
    for _ in range(5):
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        assert process.returncode == exit_code, command
        seconds.append(time.perf_counter() - start)
        megabytes.append(usage.ru_maxrss / 1024)
    return statistics.median(seconds), max(megabytes)


def main():
    with tempfile.TemporaryDirectory() as folder:
        cases = {
            "import torch, ray": ([sys.executable, "-c", "import torch, ray"], 0),
            "cil --help": ([*CIL, "--help"], 0),
            "cil validate examples/mt10.yaml": ([*CIL, "validate", EXAMPLE], 0),
        }
        for number, (name, text) in enumerate(HOSTILE.items()):
            path = Path(folder, f"{number}.yaml")
            path.write_text(text)
            cases[f"refusing {name}"] = ([*CIL, "validate", path], 2)
        cases["refusing an endless file"] = ([*CIL, "validate", "/dev/zero"], 2)
        results = {name: measure(*case) for name, case in cases.items()}
    baseline = results["import torch, ray"][0]
    for name, (seconds, megabytes) in results.items():
        print(f"{name:56} {seconds:5.2f} s {seconds / baseline:5.2f}x {megabytes:5.0f} MB")


if __name__ == "__main__":
    main()
