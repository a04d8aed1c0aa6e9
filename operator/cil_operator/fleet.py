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


class Fleet(dict[Address, Entry]):
    """Shared between threads, so whoever loops over it loops over a copy."""

    def count_running(self) -> int:
        return sum(entry.status.phase is Phase.RUNNING for entry in list(self.values()))

    def waits_for(self, address: Address) -> list[Key]:
        entry = self.get(address)
        return entry.dependencies if entry and entry.status.phase is not Phase.SUCCEEDED else []

    def dependents(self, address: Address) -> list[Address]:
        readers = (other for other, each in self.copy().items() if address.key in each.dependencies)
        return [other for other in readers if other.namespace == address.namespace]
