"""An online loop on a cluster: `python -m cil_runtime.online`, with its job in the environment."""

import os
import sys

from cil_runtime.api.dataset import GenerationWorkers
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.loop import LoopResult
from cil_runtime.api.resources import CILLoop, Metadata
from cil_runtime.executor.capacity import capacity_for
from cil_runtime.loops.rounds import identity_of
from cil_runtime.loops.stored import Loop, begin_loop, find_loop
from cil_runtime.messages.job import LoopJob
from cil_runtime.reporting.reporter import Reporter, run_workload
from cil_runtime.storage import open_store


def _result(stored: Loop) -> LoopResult:
    fields = stored.status().model_dump(exclude={"recipe_version"})
    return LoopResult.model_validate(fields, extra="ignore")


def _work(job: LoopJob, reporter: Reporter) -> LoopResult:
    # Imported here, so that a failed import is reported like any other failure.
    from cil_runtime.online.loop import play_loop

    pods = GenerationWorkers(**job.spec.dataset.get("workers", {}))
    simulators = capacity_for(pods, on_cluster=True).workers
    dataset = job.spec.dataset | {"workers": {"replicas": simulators}}
    spec = job.spec.model_copy(update={"dataset": dataset})
    loop = CILLoop(metadata=Metadata(name=job.name, namespace=job.namespace), spec=spec)
    store = open_store(spec.storage)
    if (found := find_loop(store)) and not found.record.identity.online:
        # Only a loop in stages has a version in its status. It tells the operator to go on so.
        return LoopResult(recipe_version=found.record.identity.recipe_version)
    stored = begin_loop(store, identity_of(loop, online=True))
    if spec.rounds and len(stored.history) > spec.rounds:
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"spec.rounds is {spec.rounds}, but {store.uri} already has {len(stored.history)} "
            "rounds; ask for at least that, or use another storage.uri",
        )
    if stored.history:
        from cil_runtime.loops.finished import confirm_rounds

        confirm_rounds(stored)
    # Only what is stored is reported, so status never names a round that a kill would lose.
    stored.on_write = lambda: reporter.result(_result(stored))
    stored.on_write()
    play_loop(loop, stored, reporter, ray_address=os.environ.get("RAY_ADDRESS"))
    return _result(stored)


if __name__ == "__main__":
    sys.exit(run_workload(LoopJob, _work))
