"""What all of a resource's attempts share: the report, the right to write it, and the firewall."""

from cil_operator.owner import (
    CONFIG_MAP,
    NETWORK_POLICY,
    ROLE,
    ROLE_BINDING,
    SERVICE_ACCOUNT,
    UID_LABEL,
    ApiKind,
    Manifest,
    Owner,
)
from cil_operator.settings import Settings
from cil_runtime.api.resources import CILDataset

_RAY_DASHBOARD_PORT = 8265


def build_report(owner: Owner) -> Manifest:
    return owner.build_object(CONFIG_MAP)


def build_shared(owner: Owner, settings: Settings) -> dict[ApiKind, Manifest]:
    """In the order in which they must be created."""
    named_account = owner.resource.spec.pod.service_account_name
    rule = {
        "apiGroups": [""],
        "resources": [CONFIG_MAP.plural],
        "resourceNames": [owner.name],
        "verbs": ["get", "patch"],
    }
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": ROLE.kind, "name": owner.name}
    subject = {
        "kind": SERVICE_ACCOUNT.kind,
        "name": named_account or owner.name,
        "namespace": owner.namespace,
    }
    shared = {
        CONFIG_MAP: build_report(owner),
        ROLE: owner.build_object(ROLE, rules=[rule]),
        ROLE_BINDING: owner.build_object(ROLE_BINDING, roleRef=role, subjects=[subject]),
    }
    if named_account is None:
        shared[SERVICE_ACCOUNT] = owner.build_object(SERVICE_ACCOUNT)
    if settings.network_policies:
        shared[NETWORK_POLICY] = _build_network_policy(owner, settings)
    return shared


def _build_network_policy(owner: Owner, settings: Settings) -> Manifest:
    own_pods = {"matchLabels": {UID_LABEL: owner.uid}}
    ingress: list[Manifest] = [{"from": [{"podSelector": own_pods}]}]
    if isinstance(owner.resource, CILDataset):
        dashboard = {"port": _RAY_DASHBOARD_PORT, "protocol": "TCP"}
        ingress.append({"from": settings.kuberay_peers, "ports": [dashboard]})
    spec = {"podSelector": own_pods, "policyTypes": ["Ingress"], "ingress": ingress}
    return owner.build_object(NETWORK_POLICY, spec=spec)
