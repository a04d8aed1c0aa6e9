"""On a cluster, a small parent process stands between a workload and its pod's log.

Ray and the kubelet copy the end of that log into statuses, so the parent hides credentials in it.
It also outlives a workload that dies without a report, and says how and where that died.
"""

import faulthandler
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cil_runtime.processes import describe_exit
from cil_runtime.reporting.credentials import Credentials

TERMINATION_LOG = Path("/dev/termination-log")
# Ray quotes the last ten lines of a failed job's log.
_LINES = 8
_LINE_LENGTH = 170
_FATAL = "Fatal Python error"


def relay_output(credentials: Credentials, rank: int | None) -> None:
    """Forks, so call it before any thread starts. Returns only in the child, to do the work."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.dup2(writer, 1)
        os.dup2(writer, 2)
        os.close(reader)
        os.close(writer)
        faulthandler.enable(all_threads=False)
        return
    os.close(writer)
    # Ray and torchrun send these to the child as well.
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, signal.SIG_IGN)
    tail: deque[str] = deque(maxlen=200)

    def forward() -> None:
        with open(reader, errors="replace") as lines:
            for line in map(credentials.hide, lines):
                tail.append(line.rstrip())
                print(line, end="", file=sys.stderr, flush=True)

    forwarder = threading.Thread(target=forward, daemon=True)
    forwarder.start()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    # A process that a plug-in has started may keep the pipe open.
    forwarder.join(2)
    if code:
        _leave_last_words(code, rank, list(tail))
    os._exit(128 - code if code < 0 else code)


def _leave_last_words(code: int, rank: int | None, tail: list[str]) -> None:
    subject = "The driver" if rank is None else f"Rank {rank}"
    words = "\n".join([f"{subject} {describe_exit(code)}.", *_telling_lines(tail)])
    if code < 0:
        print(words, file=sys.stderr, flush=True)
    # The kubelet would quote torchrun's traceback. Of a pod's ranks, the first to end is the cause.
    with suppress(OSError):
        if rank is not None and not TERMINATION_LOG.stat().st_size:
            TERMINATION_LOG.write_text(words)


def _telling_lines(tail: list[str]) -> Iterable[str]:
    """The innermost frames after a fatal signal, which come first, or else the last lines."""
    lines = [line for line in tail if line and not line.startswith("Extension modules")]
    start = next((n for n, line in enumerate(lines) if _FATAL in line), max(len(lines) - _LINES, 0))
    return (line[-_LINE_LENGTH:] for line in lines[start : start + _LINES])
