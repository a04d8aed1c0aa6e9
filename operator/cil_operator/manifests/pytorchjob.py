"""The spec of a run's PyTorchJob."""

from cil_operator.manifests.pods import PodBuilder, build_resources
from cil_operator.owner import Manifest, Role
from cil_runtime.api.training import TrainingWorkers

# torchrun takes the rendezvous from the PET_ variables that the training operator injects.
COMMAND = ["torchrun", "-m", "cil_runtime.training"]
# deadlines.startupSeconds can be raised at any time, so torchrun's own 900 s must never come first.
# Two weeks is still a 32-bit number of milliseconds.
_RENDEZVOUS = {"PET_RDZV_CONF": f"timeout={14 * 24 * 3600}"}
# Process 1 ignores a signal that it has no handler for.
_AWAIT_NAME = """\
import signal, socket, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
print("waiting for", sys.argv[1], flush=True)
while True:
    try:
        socket.getaddrinfo(sys.argv[1], None)
        break
    except OSError:
        time.sleep(1)
"""
_AWAIT_RESOURCES = {
    "requests": {"cpu": "50m", "memory": "32Mi"},
    "limits": {"cpu": "500m", "memory": "64Mi"},
}


def build_pytorchjob_spec(pods: PodBuilder, workers: TrainingWorkers) -> Manifest:
    container = {"command": COMMAND, "resources": build_resources(workers.resources)}
    master = pods.build(Role.RANK, container, _RENDEZVOUS, reports=True)
    # torchrun gives its ranks 30 s after SIGTERM, in which they write a checkpoint.
    master["spec"]["terminationGracePeriodSeconds"] = 45
    worker = master | {"spec": master["spec"] | {"initContainers": [_build_wait(pods)]}}
    replicas = {"Master": (1, master), "Worker": (workers.replicas - 1, worker)}
    return {
        # Unset, it counts the node's cores.
        "nprocPerNode": str(workers.ranks_per_pod),
        # The operator removes the pods. So one that disappears was removed by someone else,
        # which is how an eviction is told from a crash after the fact.
        "runPolicy": {"cleanPodPolicy": "None"},
        "pytorchReplicaSpecs": {
            name: {"replicas": count, "restartPolicy": "Never", "template": template}
            for name, (count, template) in replicas.items()
            if count
        },
    }


def _build_wait(pods: PodBuilder) -> Manifest:
    """Waits, without limit, until the master is ready and so has a name in DNS.

    The training operator's `init-pytorch` fails the pod after 200 s of the same wait. It comes
    after the template's init containers, so this leaves it nothing to wait for.
    """
    host = f"{pods.owner.child_name(pods.job.attempt)}-master-0"
    fields = {"command": ["python", "-c", _AWAIT_NAME, host], "resources": _AWAIT_RESOURCES}
    return pods.build_container("wait-for-master", fields)
