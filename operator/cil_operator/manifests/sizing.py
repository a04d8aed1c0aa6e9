"""Fits a container's CPU and memory to its namespace's LimitRanges and ResourceQuotas.

What a resource's own spec asks for is never changed. cil's defaults are, and a missing limit is
filled in, but only where the pod would otherwise be refused or have no room to run.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Self

from kubernetes.utils import parse_quantity

from cil_operator.owner import Manifest
from cil_runtime.api.workload import Resources

_NEEDED_LIMITS = {"cpu": "1", "memory": "2Gi"}


@dataclass(frozen=True)
class _Rule:
    """What a namespace asks of each container, for one resource."""

    needs_limit: bool = False
    default_limit: Decimal | None = None
    least: Decimal | None = None
    most: Decimal | None = None
    ratio: Decimal | None = None
    """The most that a limit may be, as a multiple of the request."""

    def clamp(self, amount: Decimal) -> Decimal:
        return min(max(amount, self.least or amount), self.most or Decimal("Infinity"))

    def fit(
        self, request: Decimal | None, limit: Decimal | None, fallback: Decimal, *, chosen: bool
    ) -> tuple[Decimal | None, Decimal | None]:
        """`chosen`: the user gave the amounts. `fallback` is the limit, if one is needed."""
        if not chosen:
            request, limit = request and self.clamp(request), limit and self.clamp(limit)
        asked = request or Decimal(0)
        if self.default_limit is None:
            needs_own_limit = self.needs_limit
        else:
            # cil's own requests are too low to serve as limits too.
            needs_own_limit = asked > self.default_limit if chosen else asked >= self.default_limit
        if limit is None and needs_own_limit:
            limit = max(asked, self.clamp(fallback))
            if chosen and self.ratio:
                limit = min(limit, asked * self.ratio)
        if not chosen and request and self.ratio:
            request = max(request, (limit or self.default_limit or request) / self.ratio)
        return request, limit


@dataclass(frozen=True)
class NamespaceRules:
    """With no argument, those of a namespace that has no LimitRange and no quota."""

    by_resource: Mapping[str, _Rule] = field(default_factory=dict)

    @classmethod
    def read(cls, limit_ranges: Iterable[Manifest], quotas: Iterable[Manifest]) -> Self:
        entries = [entry for each in limit_ranges for entry in each["spec"].get("limits") or []]
        # A quota with a scope may not cover these pods.
        specs = [quota.get("spec", {}) for quota in quotas]
        whole = [spec for spec in specs if not (spec.get("scopes") or spec.get("scopeSelector"))]
        counted = {name for spec in whole for name in spec.get("hard", {})}
        return cls({name: _read_rule(name, entries, counted) for name in _NEEDED_LIMITS})

    def fit(
        self,
        chosen: Resources,
        defaults: Mapping[str, Any],
        needed_limits: Mapping[str, str] = _NEEDED_LIMITS,
    ) -> Manifest:
        """A container's `resources`: the user's, with `defaults` for each one that they left out.

        `needed_limits` are used where the namespace insists on a limit and has no usable default.
        """
        given, named = chosen.to_json(), chosen.requests.keys() | chosen.limits.keys()
        sides = {
            side: {k: v for k, v in (defaults.get(side) or {}).items() if k not in named} | amounts
            for side, amounts in given.items()
        }
        for name, rule in self.by_resource.items():
            old = [_amount(sides[side].get(name)) for side in ("requests", "limits")]
            fallback = parse_quantity(needed_limits[name])
            new = rule.fit(old[0], old[1], fallback, chosen=name in named)
            for side, before, after in zip(("requests", "limits"), old, new, strict=True):
                if after is not None and after != before:
                    sides[side][name] = _quantity(name, after)
        return {side: amounts for side, amounts in {**defaults, **sides}.items() if amounts}


def _read_rule(name: str, entries: list[Manifest], counted: set[str]) -> _Rule:
    def amounts(key: str, *types: str) -> list[Decimal]:
        found = (entry.get(key, {}).get(name) for entry in entries if entry["type"] in types)
        return [parse_quantity(amount) for amount in found if amount is not None]

    most = min(amounts("max", "Container", "Pod"), default=None)
    ratio = min(amounts("maxLimitRequestRatio", "Container", "Pod"), default=None)
    return _Rule(
        needs_limit=bool(most or ratio or f"limits.{name}" in counted),
        default_limit=min(amounts("default", "Container"), default=None),
        least=max(amounts("min", "Container", "Pod"), default=None),
        most=most,
        ratio=ratio,
    )


def _amount(quantity: object) -> Decimal | None:
    return None if quantity is None else parse_quantity(str(quantity))


def _quantity(name: str, amount: Decimal) -> str:
    if name == "cpu":
        return f"{math.ceil(amount * 1000)}m"
    return str(math.ceil(amount)) if amount % 2**20 else f"{int(amount) // 2**20}Mi"
