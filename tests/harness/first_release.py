"""An earlier release's own code, taken from git history, to run beside today's."""

import os
import subprocess
import sys
from pathlib import Path

COMMIT, SECOND_RELEASE = "fef0d4c", "474d4f6"
ROOT = Path(__file__).parents[2]


class FirstRelease:
    def __init__(self, folder: Path, commit: str = COMMIT) -> None:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        self.folder = folder
        self.env = {"PYTHONPATH": f"{folder}:{folder / 'operator'}", "PYTHONSAFEPATH": "1"}

    def python(self, *arguments, env=None) -> str:
        """What Python prints when it runs on that release. It must succeed."""
        result = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | self.env | (env or {}),
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout
