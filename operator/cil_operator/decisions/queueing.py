"""Why Kueue holds a child or a pod back, from the Workloads that it keeps for them."""

from collections.abc import Iterable

from cil_operator.owner import Manifest


def kueue_reason(workloads: Iterable[Manifest]) -> str | None:
    """What the newest Workload that waits says. An autoscaling job has one for each size."""
    for workload in sorted(workloads, key=_created, reverse=True):
        status = workload.get("status", {})
        conditions = {entry["type"]: entry for entry in status.get("conditions", [])}
        holding = {name for name, entry in conditions.items() if entry["status"] == "True"}
        if "Finished" in holding or ("Admitted" in holding and "Evicted" not in holding):
            continue
        reasons = [conditions["Evicted"].get("message")] if "Evicted" in holding else []
        if "QuotaReserved" in holding:
            reasons += [
                f"admission check {check['name']} is {check['state']}: {check.get('message', '')}"
                for check in status.get("admissionChecks", [])
                if check["state"] != "Ready"
            ]
        elif "QuotaReserved" in conditions:
            reasons.append(conditions["QuotaReserved"].get("message"))
        said = "; ".join(dict.fromkeys(filter(None, reasons))) or "it waits for its turn"
        return f"Kueue's Workload {workload['metadata']['name']}: {said}"
    return None


def unclaimed(integration: str, *, installed: bool) -> str:
    """For a suspended child that has no Workload."""
    if not installed:
        return "The cluster has no Kueue. Install it, or remove the queue's name."
    return (
        "Kueue has not taken it up. If that lasts, check that Kueue runs, that it manages this "
        f"namespace, and that integrations.frameworks in its configuration has {integration}."
    )


def _created(workload: Manifest) -> str:
    return str(workload["metadata"]["creationTimestamp"])
