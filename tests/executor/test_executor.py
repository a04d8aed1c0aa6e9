"""The executor on local processes. tests/generation puts whole generators on both back ends."""

import itertools
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.executor import Executor, Step
from tests.harness.apiserver import eventually
from tests.harness.processes import running


def executor(factory=dict, *arguments, **options):
    return Executor(factory, *arguments, **{"workers": 2, "timeout": 60} | options)


def test_map_keeps_order_and_takes_little_ahead():
    def slower_if_even(state, number):
        time.sleep(0.02 * (number % 2 == 0))
        return state["offset"] + number

    numbers = itertools.count()
    with executor(dict, {"offset": 100}) as pool:
        results = pool.map(slower_if_even, numbers)
        assert list(itertools.islice(results, 10)) == list(range(100, 110))
    assert next(numbers) == 14


def test_a_seat_keeps_its_worker_until_that_one_is_lost():
    def served(pool, seats):
        return [pool.submit(lambda _: os.getpid(), seat=seat) for seat in seats]

    with executor() as pool:
        eventually(lambda: len({call.result() for call in served(pool, [0, 1])}) == 2)
        first, second, *later = [call.result() for call in served(pool, [0, 1, 1, 1, 0, 2])]
        assert later == [second, second, first, first]
        os.kill(first, signal.SIGKILL)
        assert first not in [call.result() for call in served(pool, [0, 1, 0, 1])]


def test_calls_flow_while_the_caller_is_away_with_the_arguments_of_their_time():
    weights = [0]
    with executor(workers=1) as pool:
        calls = []
        for weights[0] in range(20):
            calls.append(
                pool.submit(lambda seen, w: (seen.setdefault(w[0]), len(seen), w), weights)
            )
        eventually(lambda: all(call.done() for call in calls))
    assert [call.result() for call in calls] == [(None, n + 1, [n]) for n in range(20)]


def test_a_lost_call_is_repeated_and_told_so(caplog):
    def die_at_first(_):
        if not (yield Step("in the test", 60)):
            os.kill(os.getpid(), signal.SIGKILL)
        logging.getLogger("plugin").warning("second %s", "try")
        return "done"

    with executor() as pool:
        assert pool.submit(die_at_first).result() == "done"
    assert "lost a worker in the test, and will start another: it was killed by" in caplog.text
    assert "second try" in caplog.text


def test_a_call_is_not_blamed_for_the_idle_workers_that_were_lost_with_one_pod(tmp_path):
    def meet(_):
        (tmp_path / str(os.getpid())).touch()
        eventually(lambda: len(os.listdir(tmp_path)) == 6)
        return os.getpid()

    with executor(workers=6) as pool:
        for pid in [call.result() for call in [pool.submit(meet) for _ in range(6)]]:
            os.kill(pid, signal.SIGKILL)
        assert pool.submit(len).result() == 0


def refuse(_):
    raise CilError(Reason.NOT_FOUND, "no such thing")


def freeze(_):
    yield Step("in the cold", 0.1)
    os.kill(os.getpid(), signal.SIGSTOP)


@pytest.mark.parametrize(
    ("function", "reason", "words"),
    [
        (lambda _: refuse(_), Reason.NOT_FOUND, "no such thing"),
        (lambda _: 1 / 0, Reason.UNEXPECTED_ERROR, "ZeroDivisionError"),
        (lambda _: os._exit(3), Reason.WORKER_LOST, "keep dying in a call.*exit code 3"),
        (freeze, Reason.SIMULATOR_FAILED, "hung in the cold"),
    ],
)
def test_a_failure_is_named_and_ends_the_calls_behind_it(function, reason, words):
    with executor(workers=1) as pool:
        for call in [pool.submit(function), pool.submit(len)]:
            with pytest.raises(CilError, match=words) as caught:
                call.result()
            assert caught.value.reason is reason


def test_an_idle_worker_is_let_go_and_another_comes_for_more_work():
    with executor(idle_seconds=0.05) as pool:
        first = pool.submit(lambda _: os.getpid()).result()
        eventually(lambda: not psutil.pid_exists(first))
        assert pool.submit(lambda _: os.getpid()).result() != first


def test_a_programs_own_forks_still_hear_signals():
    executor().close()
    process = multiprocessing.get_context("forkserver").Process(target=time.sleep, args=(60,))
    process.start()
    process.terminate()
    process.join()
    assert process.exitcode == -signal.SIGTERM


SCRIPT = """
import ctypes, os, subprocess, sys
from cil_runtime.executor import Executor

print("the script runs", flush=True)

class Mine:
    def hang(self):
        subprocess.Popen(["sleep", "600"])
        print("hanging with threads:", os.environ["OMP_NUM_THREADS"], "ray" in sys.modules)
        ctypes.PyDLL(None).sleep(600)

Executor(Mine, workers=1, timeout=600).submit(Mine.hang).result()
"""


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_script_needs_no_guard_and_its_workers_die_with_it(tmp_path, ending):
    (tmp_path / "script.py").write_text(SCRIPT)
    (long_path := tmp_path / ("x" * 100)).mkdir()
    env = os.environ | {"TMPDIR": str(long_path)}
    del env["OMP_NUM_THREADS"]
    command = [sys.executable, "script.py"]
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE) as script:
        lines = [script.stdout.readline() for _ in range(2)]
        family = psutil.Process(script.pid).children(recursive=True)
        script.send_signal(ending)
    assert lines == [b"the script runs\n", b"hanging with threads: 1 False\n"]
    eventually(lambda: not running(family))


SERVERS = """
import multiprocessing, os, subprocess, time
from cil_runtime.executor import Executor

def serve(state, number):
    servers = [subprocess.Popen(["sleep", "60"], start_new_session=True) for _ in range(50)]
    os.write(1, b"".join(b"%d " % each.pid for each in servers) + b"\\n")
    multiprocessing.parent_process().join()
    time.sleep(0.02)

pool = Executor(dict, workers=4, timeout=60)
[pool.submit(serve, seat, seat=seat) for seat in range(4)][0].result()
"""


def test_a_worker_that_ends_as_its_parent_dies_leaves_none_of_its_servers():
    """The worker and its watcher then both end the servers, and neither may cut the other short."""
    with subprocess.Popen([sys.executable, "-c", SERVERS], stdout=subprocess.PIPE) as script:
        pids = [int(pid) for _ in range(4) for pid in script.stdout.readline().split()]
        servers = list(map(psutil.Process, pids))
        script.kill()
    assert len(servers) == 200
    eventually(lambda: not running(servers), timeout=10)
