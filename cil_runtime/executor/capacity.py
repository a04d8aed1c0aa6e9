"""How many simulators a job may run at once."""

import math
from typing import NamedTuple

from cil_runtime.api.dataset import GenerationWorkers


class Capacity(NamedTuple):
    """How many simulators may run at once, and the share of a GPU that each has."""

    workers: int
    gpus_each: float = 0


def capacity_for(workers: GenerationWorkers, *, on_cluster: bool) -> Capacity:
    if not on_cluster:
        return Capacity(workers.replicas)
    # KubeRay gives a pod as many Ray CPUs as its limit, or else its request, rounded up.
    limits = workers.resources.limits
    cpus = max(1, math.ceil(_amount(limits.get("cpu", workers.resources.requests.get("cpu", 1)))))
    gpus = sum(_amount(amount) for name, amount in limits.items() if name.endswith("gpu"))
    # Ray shares out one GPU in steps of 1/10,000, and several only whole.
    share = gpus // cpus or (gpus and 10_000 // math.ceil(cpus / gpus) / 10_000)
    return Capacity((workers.max_replicas or workers.replicas) * cpus, share)


def _amount(quantity: int | str) -> float:
    text = str(quantity)
    return float(text[:-1]) / 1000 if text.endswith("m") else float(text)
