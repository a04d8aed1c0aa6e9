"""Fits a container's CPU and memory to its namespace's LimitRanges and ResourceQuotas.

What a resource's own spec asks for is never changed. cil's defaults are, and a missing limit is
filled in, but only where the pod would otherwise be refused or have no room to run.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from kubernetes.utils import parse_quantity

from cil_operator.owner import Manifest
from cil_runtime.api.workload import Resources

_NEEDED_LIMITS = {"cpu": "1", "memory": "2Gi"}


@dataclass(frozen=True)
class NamespaceRules:
    """What a namespace asks of each container."""

    limit_ranges: Sequence[Manifest] = ()
    quotas: Sequence[Manifest] = ()

    def fit(
        self, chosen: Resources, defaults: Manifest, fallbacks: Mapping[str, str] = _NEEDED_LIMITS
    ) -> Manifest:
        """A container's `resources`: the user's, with `defaults` for each one that they left out.

        `fallbacks` are the limits for a namespace that insists on one and has no usable default.
        """
        given, named = chosen.to_json(), chosen.requests.keys() | chosen.limits.keys()
        sides = {
            side: {k: v for k, v in (defaults.get(side) or {}).items() if k not in named} | amounts
            for side, amounts in given.items()
        }
        for name, fallback in fallbacks.items():
            old = {side: parse_quantity(str(a[name])) for side, a in sides.items() if name in a}
            new = self._fit_one(name, old, parse_quantity(fallback), chosen=name in named)
            for side, amount in new.items() - old.items():
                sides[side][name] = _quantity(name, amount)
        return {side: amounts for side, amounts in {**defaults, **sides}.items() if amounts}

    def _fit_one(
        self, name: str, old: dict[str, Decimal], fallback: Decimal, *, chosen: bool
    ) -> dict[str, Decimal]:
        """The amounts of `requests` and `limits`. `chosen`: the user gave them."""
        least = max(self._amounts(name, "min"), default=Decimal(0))
        most = min(self._amounts(name, "max"), default=None)
        # The most that a limit may be, as a multiple of the request.
        ratio = min(self._amounts(name, "maxLimitRequestRatio"), default=None)
        default = min(self._amounts(name, "default"), default=None)

        def clamp(amount: Decimal) -> Decimal:
            return min(max(amount, least), most or Decimal("Infinity"))

        new = {side: amount if chosen else amount and clamp(amount) for side, amount in old.items()}
        asked = new.get("requests", Decimal(0))
        if default is None:
            needs_limit = bool(most or ratio) or self._counts_limits(name)
        else:
            # cil's own requests are too low to serve as limits too.
            needs_limit = asked > default if chosen else asked >= default
        if needs_limit and "limits" not in new:
            limit = max(asked, clamp(fallback))
            new["limits"] = min(limit, asked * ratio) if chosen and ratio else limit
        if not chosen and asked and ratio:
            new["requests"] = max(asked, (new.get("limits") or default or asked) / ratio)
        return new

    def _amounts(self, name: str, key: str) -> list[Decimal]:
        entries = [each for body in self.limit_ranges for each in body["spec"].get("limits") or []]
        found = (each.get(key, {}) for each in entries if each["type"] in ("Container", "Pod"))
        return [parse_quantity(amounts[name]) for amounts in found if name in amounts]

    def _counts_limits(self, name: str) -> bool:
        # A quota with a scope may not cover these pods.
        specs = (quota.get("spec", {}) for quota in self.quotas)
        whole = (spec for spec in specs if not (spec.get("scopes") or spec.get("scopeSelector")))
        return any(f"limits.{name}" in spec.get("hard", {}) for spec in whole)


def _quantity(name: str, amount: Decimal) -> str:
    if name == "cpu":
        return f"{math.ceil(amount * 1000)}m"
    return str(math.ceil(amount)) if amount % 2**20 else f"{int(amount) // 2**20}Mi"
