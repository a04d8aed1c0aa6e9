"""Quotas and LimitRanges, as a real API server enforces them."""

import pytest

from tests.harness.control_plane import dataset, training_run, trainjob_run
from tests.harness.lab import build
from tests.harness.standins.objects import child_of
from tests.harness.standins.raycluster import HEAD_GROUP, build_pod

pytestmark = pytest.mark.apiserver
QUOTA = {"limits.cpu": "100", "limits.memory": "100Gi"}
HEAD = {"resources": {"limits": {"cpu": "500m", "memory": "1500Mi"}}}


def set_quota(api, namespace, hard, **spec):
    quota = api.create(build("ResourceQuota", "lab", namespace, spec={"hard": hard, **spec}))
    # No quota controller runs here.
    api.patch_status(quota, {"hard": hard, "used": dict.fromkeys(hard, "0")})


def set_range(api, namespace, **limits):
    spec = {"limits": [{"type": "Container", **limits}]}
    api.create(build("LimitRange", "lab", namespace, spec=spec))


def admitted(api, workload):
    """Each container's resources once admitted, by name, with those that KubeRay adds."""
    pods, child = workload.create_pods(), workload.child()
    if cluster := child["spec"].get("rayClusterSpec"):
        ray = api.create(child_of(child, "ray.io/v1", "RayCluster", "ray", cluster))
        groups = (
            cluster["headGroupSpec"] | {"groupName": HEAD_GROUP},
            *cluster["workerGroupSpecs"],
        )
        pods += [api.create(build_pod(ray, group)) for group in groups]
    return {each["name"]: each["resources"] for pod in pods for each in pod["spec"]["containers"]}


@pytest.mark.parametrize(
    ("quota", "limits"),
    [
        (QUOTA, None),
        (None, {"default": {"memory": "512Mi"}}),
        (QUOTA, {"default": {"cpu": "100m", "memory": "256Mi"}}),
        (None, {"max": {"cpu": "400m", "memory": "768Mi"}}),
        (QUOTA, {"min": {"cpu": "100m", "memory": "256Mi"}}),
        (QUOTA, {"maxLimitRequestRatio": {"cpu": "2", "memory": "1.5"}}),
    ],
)
def test_every_default_pod_is_admitted(api, apply, namespace, quota, limits):
    if quota:
        set_quota(api, namespace, quota)
    if limits:
        set_range(api, namespace, **limits)
    manifests = (dataset(workers={"maxReplicas": 3}), training_run(), trainjob_run("other"))
    containers = {name for manifest in manifests for name in admitted(api, apply(manifest))}
    assert containers == {"ray-head", "ray-worker", "submitter", "autoscaler", "pytorch", "node"}


def test_a_default_limit_with_no_room_is_raised_but_a_users_amount_is_kept(api, apply, namespace):
    set_range(api, namespace, default={"memory": "512Mi"})
    found = admitted(api, apply(dataset()))
    assert found["ray-head"]["limits"] == found["ray-worker"]["limits"] == {"memory": "2Gi"}
    asked = {"resources": {"requests": {"memory": "300Mi"}}}
    rank = admitted(api, apply(training_run(workers=asked)))["pytorch"]
    assert (rank["requests"]["memory"], rank["limits"]["memory"]) == ("300Mi", "512Mi")


def test_the_user_fits_a_dataset_to_a_quota_that_the_operator_does_not_read(api, apply, namespace):
    set_quota(api, namespace, QUOTA, scopes=["NotTerminating"])
    data = apply(dataset(head=HEAD, workers={"replicas": 1, **HEAD}))
    assert admitted(api, data)["ray-head"]["limits"] == HEAD["resources"]["limits"]


def test_a_namespace_with_no_rules_gets_no_limits(api, apply):
    assert not any("limits" in each for each in admitted(api, apply(dataset())).values())
