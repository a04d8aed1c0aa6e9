"""What each resource last looked like, for the metrics and for waking those that wait on it.

Nothing here has to survive a restart: the first reconcile of each resource fills it again.
"""

from typing import NamedTuple

from cil_operator.owner import Address
from cil_runtime.api.resources import Key
from cil_runtime.api.status import Phase, Status


class Entry(NamedTuple):
    """One resource."""

    status: Status
    dependencies: list[Key]
    seconds_left: int | None = None


class Fleet:
    """Shared between threads: each operation on the dictionary is a single step."""

    def __init__(self) -> None:
        self._entries: dict[Address, Entry] = {}

    def put(self, address: Address, entry: Entry) -> None:
        self._entries[address] = entry

    def remove(self, address: Address) -> None:
        self._entries.pop(address, None)

    def count_running(self) -> int:
        return sum(entry.status.phase is Phase.RUNNING for entry in self.entries().values())

    def get(self, address: Address) -> Entry | None:
        return self._entries.get(address)

    def entries(self) -> dict[Address, Entry]:
        return self._entries.copy()

    def waits_for(self, address: Address) -> list[Key]:
        entry = self.get(address)
        return entry.dependencies if entry and entry.status.phase is not Phase.SUCCEEDED else []

    def dependents(self, address: Address) -> list[Address]:
        return [
            other
            for other, entry in self.entries().items()
            if other.namespace == address.namespace and address.key in entry.dependencies
        ]
