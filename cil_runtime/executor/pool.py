"""Hands calls to workers, and replaces workers that die or hang. Each worker has a thread here."""

import itertools
import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.executor.backend import Backend, Link, Lost
from cil_runtime.executor.local import LocalBackend
from cil_runtime.executor.serving import REPORT_SECONDS, Server, Step, decode_answer, encode

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")

_MOST_LOSSES = 5
# How soon a thread notices a deadline or the executor's end. An answer wakes it at once.
_CHECK_SECONDS = 0.25
_FIRST_NOTICE_SECONDS = 10
_NOTICE_GAP_SECONDS = 60


class Call(Future[R]):
    """The future result of one call, and the latest step that its worker has reported."""

    def __init__(self, request: bytes, step: Step, seat: int | None) -> None:
        super().__init__()
        self.request, self.seat = request, seat
        self.first_step = self.step = step
        self.losses: Counter[type[Lost]] = Counter()
        self.lost_at = -math.inf


class _Hung(Lost):
    """A worker has let its deadline pass."""


class _Dismissed(Exception):
    """A worker is no longer needed."""


class Executor(Generic[T]):
    """Up to `workers` processes, each of which builds `factory(*arguments)` and serves calls on it.

    Workers start as calls need them, and any worker may get any call. If one dies or hangs its
    call is repeated on another, so a call must be safe to repeat. A call that fails raises a
    `CilError`, and so do all that have not begun by then.

    - `timeout`: the seconds that building the object may take, or a call until its first `Step`.
    - `ray_address`: the cluster to work on. Without it, workers are processes on this machine.
    - `preload`: modules that local workers import once between them.
    - `idle_seconds`: how long a worker stays without work. By default, until `close`.
    - `on_loss`: called from another thread for each worker that is replaced.
    """

    def __init__(
        self,
        factory: Callable[..., T],
        *arguments: object,
        workers: int,
        timeout: float,
        ray_address: str | None = None,
        gpus_each: float = 0,
        preload: Iterable[str] = (),
        idle_seconds: float | None = None,
        on_loss: Callable[[], None] = lambda: None,
    ) -> None:
        self._build = encode(Server.build, factory, *arguments)
        self._most_workers, self._timeout = workers, timeout
        self._idle_seconds, self._on_loss = idle_seconds, on_loss
        self._changed = threading.Condition()
        self._queue: deque[Call[Any]] = deque()
        self._threads: set[threading.Thread] = set()
        self._ready: list[threading.Thread] = []
        self._busy = 0
        self._failed_starts: Counter[type[Lost]] = Counter()
        self._error: BaseException | None = None
        self._closed = False
        self._next_notice = time.monotonic() + _FIRST_NOTICE_SECONDS
        self._backend: Backend
        # To Ray, "local" means starting a cluster.
        if ray_address and ray_address != "local":
            from cil_runtime.executor.on_ray import RayBackend

            self._backend = RayBackend(ray_address, gpus_each)
        else:
            self._backend = LocalBackend(preload)

    def submit(
        self, function: Callable[..., Any], *arguments: object, seat: int | None = None
    ) -> Call[Any]:
        """Queue `function(the worker's object, *arguments)`. The arguments are copied now.

        While no worker comes or goes, calls with one `seat` get the same one, and so its caches.
        """
        request = encode(Server.call, function, *arguments)
        call: Call[Any] = Call(request, Step("in a call", self._timeout), seat)
        call.set_running_or_notify_cancel()
        with self._changed:
            self._queue.append(call)
            self._dispatch()
        return call

    def map(self, function: Callable[[T, Any], Any], work: Iterable[object]) -> Iterator[Any]:
        """Each item's result, in order. Takes two items ahead for each worker, starting now."""
        calls = (self.submit(function, item) for item in work)
        return _in_order(deque(itertools.islice(calls, 2 * self._most_workers)), calls)

    def close(self) -> None:
        """Kill the workers. Calls that have not finished fail."""
        self._fail(CilError(Reason.INTERRUPTED, "the executor was closed"))
        with self._changed:
            self._closed, threads = True, list(self._threads)
        for thread in threads:
            thread.join()
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _dispatch(self) -> None:
        """See that each queued call has a worker on its way. The caller holds the lock."""
        while self._error and self._queue:
            self._queue.popleft().set_exception(self._error)
        while len(self._threads) < min(self._busy + len(self._queue), self._most_workers):
            thread = threading.Thread(target=self._attend, name="executor", daemon=True)
            self._threads.add(thread)
            thread.start()
        self._changed.notify_all()

    def _fail(self, error: BaseException) -> None:
        with self._changed:
            self._error = self._error or error
            self._dispatch()

    def _attend(self) -> None:
        """The life of one worker."""
        worker = None
        try:
            with suppress(_Dismissed):
                try:
                    worker = self._backend.start_worker()
                    self._start(worker)
                except Lost as loss:
                    # One lost node takes many starting workers with it, so each may be lost.
                    step = Step("while starting", self._timeout)
                    self._count(loss, self._failed_starts, step, len(self._threads))
                else:
                    while self._serve(worker):
                        pass
        except Exception as error:
            self._fail(error)
        finally:
            if worker:
                worker.kill()
            with self._changed:
                self._threads.remove(threading.current_thread())
                self._ready = [each for each in self._ready if each in self._threads]
                self._dispatch()

    def _start(self, worker: Link) -> None:
        # Waiting for a node has no deadline, but lasts only while there is work.
        worker.send(encode(Server.greet))
        while worker.receive(_CHECK_SECONDS) is None:
            if self._error or (self._idle_seconds is not None and not self._queue):
                raise _Dismissed
            if not self._busy and self._queue and time.monotonic() > self._next_notice:
                self._next_notice = time.monotonic() + _NOTICE_GAP_SECONDS
                log.info("%s", self._backend.explain_wait())
        self._next_notice = time.monotonic() + self._timeout
        self._ask(worker, self._build, self._timeout)
        self._failed_starts.clear()
        with self._changed:
            self._ready.append(threading.current_thread())
            self._dispatch()

    def _next_call(self) -> Call[Any]:
        def first_own() -> Call[Any] | None:
            seat, seats = self._ready.index(threading.current_thread()), len(self._ready)
            return next((c for c in self._queue if c.seat is None or c.seat % seats == seat), None)

        with self._changed:
            self._changed.wait_for(lambda: first_own() or self._error, self._idle_seconds)
            if not (call := first_own()):
                raise _Dismissed
            self._busy += 1
            self._queue.remove(call)
            return call

    def _serve(self, worker: Link) -> bool:
        """Serve one call. Returns whether the worker can take another."""
        idle_since, call = time.monotonic(), self._next_call()
        try:
            try:
                result = self._run(worker, call)
            except Lost as loss:
                # A lost pod takes its idle workers with it, and the call may try them all in turn.
                suspect = isinstance(loss, _Hung) or idle_since > call.lost_at
                self._count(loss, call.losses if suspect else Counter(), call.step)
                call.lost_at = time.monotonic() if suspect else call.lost_at
                with self._changed:
                    self._queue.appendleft(call)
                return False
            finally:
                with self._changed:
                    self._busy -= 1
        except Exception as error:
            self._fail(error)
            call.set_exception(error)
            return False
        call.set_result(result)
        return True

    def _run(self, worker: Link, call: Call[Any]) -> Any:
        request, call.step = call.request, call.first_step
        while isinstance(answer := self._ask(worker, request, call.step.seconds), Step):
            request, call.step = encode(Server.resume, bool(call.losses), answer.seconds), answer
        return answer

    def _ask(self, worker: Link, request: bytes, seconds: float) -> Any:
        worker.send(request)
        # Counted in waits, so that the time that a laptop sleeps or a job is suspended is free.
        for _ in range(1 + int((seconds + REPORT_SECONDS) / _CHECK_SECONDS)):
            if self._closed:
                raise CilError(Reason.INTERRUPTED, "the executor was closed")
            if (answer := worker.receive(_CHECK_SECONDS)) is not None:
                return decode_answer(answer)
        raise _Hung("it stopped answering")

    def _count(self, loss: Lost, losses: Counter[type[Lost]], step: Step, among: int = 1) -> None:
        """Raise after too many losses. One silence may be the machine's fault, but not two."""
        losses[type(loss)] += 1
        if losses[_Hung] > 1:
            raise CilError(
                Reason.SIMULATOR_FAILED,
                f"the simulator hung {step.activity}: no answer in {step.seconds:.0f} s. If it is "
                "only slow, raise sceneTimeoutSeconds",
            )
        if losses.total() >= _MOST_LOSSES * among:
            raise CilError(
                Reason.WORKER_LOST,
                f"workers keep dying {step.activity}; the simulator may be crashing, or short of "
                f"memory. The last time: {loss}",
            )
        log.warning("lost a worker %s, and will start another: %s", step.activity, loss)
        self._on_loss()


def _in_order(begun: deque[Call[Any]], more: Iterator[Call[Any]]) -> Iterator[Any]:
    while begun:
        result = begun.popleft().result()
        begun.extend(itertools.islice(more, 1))
        yield result
