"""Test tiers: which ones this machine can run, and how to enable the rest.

`CIL_TEST_TIERS` adds the tiers that run only when asked for. In CI a missing tool is a failure.
"""

import ctypes.util
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent
INSTALL = "run .ci/install-tools as root"

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# No tool that the tests meet may report to its makers.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    WANDB_ERROR_REPORTING="false",
    HF_HUB_DISABLE_TELEMETRY="1",
)
os.environ["PATH"] = os.pathsep.join([str(ROOT / ".tools/bin"), os.environ["PATH"]])
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@dataclass(frozen=True)
class Tier:
    description: str
    programs: tuple = ()
    library: str | None = None
    needs_node: bool = False
    on_request: bool = False

    def lacks(self):
        """What this machine is missing for the tier."""
        programs = self.programs
        outside = self.needs_node and os.environ.get("CIL_TEST_KUBECONFIG")
        if self.needs_node and not outside:
            programs += NODE_PROGRAMS
        missing = [program for program in programs if shutil.which(program) is None]
        if self.library and not ctypes.util.find_library(self.library):
            missing.append(f"lib{self.library}")
        if self.needs_node and not outside and os.geteuid() != 0:
            missing.append("root")
        return missing


NODE_PROGRAMS = (
    *("kubelet", "kubeadm", "etcd", "coredns", "containerd", "runc", "iptables", "ip"),
    *("buildah", "skopeo", "mmdebstrap", "busybox", "minio"),
)
POD_PROGRAMS = ("kubectl", "helm", "prometheus")
TIERS = {
    "slow": Tier("Ray, torchrun and real learning"),
    "s3": Tier("real S3 servers", ("minio", "weed")),
    "apiserver": Tier(
        "a real API server",
        ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "helm", "openssl"),
    ),
    "helm": Tier("the chart", ("helm",)),
    "prometheus": Tier("Prometheus's own checks", ("promtool", "helm")),
    "peers": Tier(
        "the real LeRobot, an MLflow server, and the newest simulators",
        ("peer-python", "newest-robosuite-python", "newest-mujoco-python"),
    ),
    "render": Tier("MuJoCo's pictures", library="OSMesa"),
    "cluster": Tier("real pods", POD_PROGRAMS, needs_node=True, on_request=True),
    "chaos": Tier("the slowest faults", POD_PROGRAMS, needs_node=True, on_request=True),
    "gpu": Tier("CUDA and NCCL", ("nvidia-smi",), on_request=True),
}
LEFT_OUT = pytest.StashKey[dict]()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the tests that have no tier")


def pytest_configure(config):
    for name, tier in TIERS.items():
        config.addinivalue_line("markers", f"{name}: {tier.description}")
    config.stash[LEFT_OUT] = {name: why for name in TIERS if (why := why_left_out(name, config))}


def why_left_out(name, config):
    tier = TIERS[name]
    if config.getoption("--quick"):
        return "not quick"
    asked = os.environ.get("CIL_TEST_TIERS", "").split(",") + config.getoption("-m").split()
    missing = tier.lacks()
    remedies = []
    if missing and name != "gpu":
        remedies.append(f"{INSTALL} (missing: {', '.join(missing)})")
    if tier.on_request and name not in asked:
        return "; ".join([*remedies, f"ask with CIL_TEST_TIERS={name}"])
    if missing and (os.environ.get("CI") or tier.on_request):
        raise pytest.UsageError(f"the {name} tier needs {', '.join(missing)}; {INSTALL}")
    return "; ".join(remedies)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def is_left_out(item):
        return any(mark.name in config.stash[LEFT_OUT] for mark in item.iter_markers())

    config.hook.pytest_deselected(items=list(filter(is_left_out, items)))
    items[:] = [item for item in items if not is_left_out(item)]
    # Under xdist, a file's tests stay with its fixtures, and all tests on the one node stay
    # together. Those take longest, so they start first.
    on_node = {item for item in items if item.path.parent == ROOT / "tests/cluster"}
    for item in items:
        group = "cluster" if item in on_node else f"{item.path.parent.name}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: item not in on_node)


def pytest_terminal_summary(terminalreporter, config):
    if left_out := config.stash[LEFT_OUT]:
        terminalreporter.section("tiers left out")
        for name, why in sorted(left_out.items()):
            terminalreporter.line(f"{name} ({TIERS[name].description}): {why}")
