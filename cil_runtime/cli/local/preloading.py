"""What the fork server imports for a command, so that no worker or stage has to."""

from collections.abc import Sequence

from cil_runtime.api.resources import CILDataset, Resource

GENERATING = ("cil_runtime.executor.local", "cil_runtime.generation.driver", "pyarrow.compute")
TRAINING = (
    "cil_runtime.cli.local.training",
    "cil_runtime.loops.stored",
    "cil_runtime.training.trainer",
    "tensorboard.summary.writer.record_writer",
    "torch._dynamo",
)
SIMULATORS = {
    "gymnasium": (
        "gymnasium.envs.mujoco",
        *(f"cil_runtime.simulators.gymnasium.{name}" for name in ("rollout", "trial")),
    ),
    "metaworld": ("cil_runtime.simulators.metaworld.physics", "metaworld.policies"),
}


def modules_for(resources: Sequence[Resource]) -> list[str]:
    """Never a plug-in, which may start threads that a fork would lose."""
    modules: list[str] = []
    for resource in resources:
        if resource.spec.storage.path is None:
            modules.append("cil_runtime.storage.s3")
        if isinstance(resource, CILDataset):
            spec = resource.spec
            modules += GENERATING
            modules += SIMULATORS.get(spec.simulator.name, ()) if spec.simulator else ()
            modules += ["cil_runtime.model.policy"] if spec.policy or spec.teacher else []
        elif resource.spec.workers.replicas * resource.spec.workers.ranks_per_pod == 1:
            modules += TRAINING
    return [*dict.fromkeys(modules), "cil_runtime.cli.local.preloaded"]
