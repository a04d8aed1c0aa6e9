"""Sends the points in a growing file to one tracker, until standard input is closed."""

import logging
import select
import sys
from typing import IO

from cil_runtime.reporting.logs import configure_logging
from cil_runtime.runs.curves import Point
from cil_runtime.tracking.clients import Mlflow, Wandb, set_environment
from cil_runtime.tracking.live import TrackedRun

log = logging.getLogger(__name__)

_POINTS_AT_ONCE = 50
_PAUSE_SECONDS = 2


def follow(name: str, file: IO[bytes]) -> None:
    run = TrackedRun.model_validate_json(file.readline())
    client: Mlflow | Wandb | None = None
    ended = failing = False
    while not ended:
        # If the run is killed, its end of the pipe closes too.
        ended = bool(select.select([sys.stdin], [], [], _PAUSE_SECONDS)[0])
        try:
            client = client or (Mlflow if name == "mlflow" else Wandb)(run)
            _send_the_rest(client, file)
            if ended:
                client.finish(succeeded=bool(sys.stdin.read()))
            failing = False
        except Exception as error:
            if not failing:
                log.warning("can't log to %s, and training goes on: %s", name, str(error)[:500])
            failing = True


def _send_the_rest(client: Mlflow | Wandb, file: IO[bytes]) -> None:
    """The file is left just after the last point that was sent."""
    while True:
        start = file.tell()
        lines = [file.readline() for _ in range(_POINTS_AT_ONCE)]
        file.seek(start)
        # The run may be in the middle of writing a line.
        whole = b"".join(lines).rpartition(b"\n")[0]
        if not whole:
            return
        client.send([Point.model_validate_json(line) for line in whole.split(b"\n")])
        file.seek(start + len(whole) + 1)


if __name__ == "__main__":
    configure_logging(as_json=True)
    set_environment()
    with open(sys.argv[2], "rb") as points:
        follow(sys.argv[1], points)
