"""What all of a resource's attempts share: the report, the right to write it, and the firewall."""

from cil_operator.owner import (
    CONFIG_MAP,
    NETWORK_POLICY,
    RAY_JOB,
    ROLE,
    ROLE_BINDING,
    SERVICE_ACCOUNT,
    UID_LABEL,
    ApiKind,
    Manifest,
    Owner,
)
from cil_operator.settings import Settings

_RAY_DASHBOARD = {"port": 8265, "protocol": "TCP"}


def build_shared(owner: Owner, settings: Settings) -> dict[ApiKind, Manifest]:
    """What each kind of object holds, in the order in which they must be created."""
    account = owner.spec.pod.service_account_name
    report = {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [owner.name]}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": owner.name}
    user = {"kind": "ServiceAccount", "name": account or owner.name, "namespace": owner.namespace}
    shared: dict[ApiKind, Manifest] = {
        CONFIG_MAP: {},
        ROLE: {"rules": [report | {"verbs": ["get", "patch"]}]},
        ROLE_BINDING: {"roleRef": role, "subjects": [user]},
    }
    if account is None:
        shared[SERVICE_ACCOUNT] = {}
    if settings.network_policies:
        own_pods = {"podSelector": {"matchLabels": {UID_LABEL: owner.uid}}}
        ingress: list[Manifest] = [{"from": [own_pods]}]
        if RAY_JOB.kind in owner.child_kinds:
            ingress.append({"from": settings.kuberay_peers, "ports": [_RAY_DASHBOARD]})
        spec = {**own_pods, "policyTypes": ["Ingress"], "ingress": ingress}
        shared[NETWORK_POLICY] = {"spec": spec}
    return shared
