"""The resources due to be reconciled. Each waits once, and one thread has it at a time."""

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
        self._taken: set[Address] = set()

    def add(self, address: Address, delay: float = 0) -> None:
        due = self._clock() + delay
        with self._changed:
            if due < self._due.get(address, float("inf")):
                self._due[address] = due
                self._changed.notify()

    def add_urgent(self, address: Address) -> None:
        self.add(address, _URGENT_OFFSET)

    def take(self) -> Address:
        """Wait for the next one that is due. The caller must pass it to `done`."""
        with self._changed:
            while True:
                free = (address for address in self._due if address not in self._taken)
                first = min(free, key=self._due.__getitem__, default=None)
                if first and self._due[first] <= self._clock():
                    del self._due[first]
                    self._taken.add(first)
                    # Another thread takes over the wait for the next one.
                    self._changed.notify()
                    return first
                self._changed.wait(self._due[first] - self._clock() if first else None)

    def done(self, address: Address) -> None:
        with self._changed:
            self._taken.remove(address)
            self._changed.notify()

    def depth(self) -> int:
        """How many are due and waiting."""
        now = self._clock()
        with self._changed:
            return sum(due <= now for due in self._due.values())
