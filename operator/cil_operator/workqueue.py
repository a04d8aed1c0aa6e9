"""The resources due to be reconciled. Each waits once, and one thread has it at a time."""

import heapq
import threading
import time
from collections.abc import Callable

from cil_operator.owner import Address

# Before any real time, so that what a person has just asked for overtakes routine work.
_URGENT_OFFSET = -1e9


class WorkQueue:
    """Ordered by due time. Adding what already waits keeps the earlier time."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._changed = threading.Condition()
        self._due: dict[Address, float] = {}
        self._heap: list[tuple[float, Address]] = []
        self._taken: set[Address] = set()

    def add(self, address: Address, delay: float = 0) -> None:
        due = self._clock() + delay
        with self._changed:
            if due < self._due.get(address, float("inf")):
                self._due[address] = due
                self._push(address)

    def add_urgent(self, address: Address) -> None:
        self.add(address, _URGENT_OFFSET)

    def take(self) -> Address:
        """Wait for the next one that is due. The caller must pass it to `done`."""
        with self._changed:
            while True:
                wait = self._heap[0][0] - self._clock() if self._heap else None
                if wait is None or wait > 0:
                    self._changed.wait(wait)
                    continue
                due, address = heapq.heappop(self._heap)
                # An entry is left behind in the heap when its time is moved forward.
                if self._due.get(address) == due and address not in self._taken:
                    del self._due[address]
                    self._taken.add(address)
                    self._changed.notify()
                    return address

    def done(self, address: Address) -> None:
        with self._changed:
            self._taken.remove(address)
            if address in self._due:
                self._push(address)

    def depth(self) -> int:
        """How many are due and waiting."""
        now = self._clock()
        with self._changed:
            return sum(due <= now for due in self._due.values())

    def _push(self, address: Address) -> None:
        if address not in self._taken:
            heapq.heappush(self._heap, (self._due[address], address))
            self._changed.notify()
