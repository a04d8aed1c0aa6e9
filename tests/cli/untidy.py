"""A plug-in as people write them. Tests copy it to a working directory, and name it from there."""

import atexit
import ctypes
import multiprocessing
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

from cil_runtime.simulators.toy import Toy

print("from Python")
ctypes.CDLL(None).puts(b"from C")
os.system("echo from a child")
atexit.register(print, "from an exit handler")


class Untidy(Toy):
    """Leaves a thread and two processes running, and notes the processes in the file `started`."""

    def __init__(self, options):
        super().__init__(options)
        threading.Thread(target=time.sleep, args=(900,)).start()
        fork = multiprocessing.get_context("fork").Process(target=_sleep, daemon=True)
        fork.start()
        self._server = subprocess.Popen(["sleep", "900"], start_new_session=True)
        with Path("started").open("a") as started:
            started.write(f"{fork.pid}\n{self._server.pid}\n")


def _sleep():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(900)
