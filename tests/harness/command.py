"""Runs the `cil` command as a user does: in a process of its own."""

import json
import subprocess
import sys

CIL = [sys.executable, "-m", "cil_runtime.cli"]


def cil(*arguments, stdin=None, cwd=None, env=None):
    return subprocess.run(
        [*CIL, *map(str, arguments)], input=stdin, cwd=cwd, env=env, capture_output=True, text=True
    )


def cil_json(*arguments, **options):
    """What the command prints with --json. It must succeed."""
    result = cil(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
