"""Sends the points in a growing file to one tracker, until standard input is closed."""

import logging
import select
import sys
from typing import IO

from cil_runtime.reporting.logs import configure_logging
from cil_runtime.runs.curves import Point
from cil_runtime.tracking.clients import Mlflow, Wandb
from cil_runtime.tracking.live import TrackedRun

log = logging.getLogger(__name__)

_POINTS_AT_ONCE = 50
_PAUSE_SECONDS = 2


def follow(name: str, file: IO[bytes]) -> None:
    run = TrackedRun.model_validate_json(file.readline())
    client: Mlflow | Wandb | None = None
    ended = failing = False
    unsent, partial = [], b""
    while not ended:
        # If the run is killed, its end of the pipe closes too.
        ended = bool(select.select([sys.stdin], [], [], _PAUSE_SECONDS)[0])
        # The run may be in the middle of writing a line.
        *lines, partial = (partial + file.read()).split(b"\n")
        unsent += lines
        try:
            client = client or (Mlflow if name == "mlflow" else Wandb)(run)
            while unsent:
                client.send(list(map(Point.model_validate_json, unsent[:_POINTS_AT_ONCE])))
                del unsent[:_POINTS_AT_ONCE]
            if ended:
                client.finish(succeeded=bool(sys.stdin.read()))
            failing = False
        except Exception as error:
            if not failing:
                log.warning("can't log to %s, and training goes on: %s", name, str(error)[:500])
            # The tracker's run may have been deleted, and the next client then begins another.
            client, failing = None, True


if __name__ == "__main__":
    configure_logging(as_json=True)
    with open(sys.argv[2], "rb") as points:
        follow(sys.argv[1], points)
