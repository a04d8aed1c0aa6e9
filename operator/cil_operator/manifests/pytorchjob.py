"""The spec of a run's PyTorchJob."""

from cil_operator.manifests.pods import PodBuilder, build_resources
from cil_operator.owner import Manifest
from cil_runtime.api.training import TrainingWorkers

# torchrun takes the rendezvous from the PET_ variables that the training operator injects.
COMMAND = ["torchrun", "-m", "cil_runtime.training"]


def build_pytorchjob_spec(pods: PodBuilder, workers: TrainingWorkers) -> Manifest:
    container = {
        "name": "pytorch",
        "command": COMMAND,
        "resources": build_resources(workers.resources),
    }
    template = pods.build("rank", container, {}, reports=True)
    # torchrun gives its ranks 30 s after SIGTERM, in which they write a checkpoint.
    template["spec"]["terminationGracePeriodSeconds"] = 45
    replicas = {"Master": 1, "Worker": workers.replicas - 1}
    return {
        # Unset, it counts the node's cores.
        "nprocPerNode": str(workers.ranks_per_pod),
        # The operator removes the pods. So one that disappears was removed by someone else,
        # which is how an eviction is told from a crash after the fact.
        "runPolicy": {"cleanPodPolicy": "None"},
        "pytorchReplicaSpecs": {
            name: {"replicas": count, "restartPolicy": "Never", "template": template}
            for name, count in replicas.items()
            if count
        },
    }
