"""Takes an online loop through its rounds. `cil run` and `learn` both call `play_loop`."""

import time
from collections.abc import Callable

from cil_runtime.api.errors import CilError
from cil_runtime.api.loop import RoundResult
from cil_runtime.api.resources import CILLoop
from cil_runtime.executor import Executor
from cil_runtime.loops.choice import why_finished
from cil_runtime.loops.stored import Loop
from cil_runtime.online.lanes import Lanes
from cil_runtime.online.plan import Plan, plan_for
from cil_runtime.plugins import PROVIDED
from cil_runtime.reporting.reporter import Reporter


def play_loop(
    loop: CILLoop,
    stored: Loop,
    reporter: Reporter,
    *,
    ray_address: str | None = None,
    on_round: Callable[[list[RoundResult]], object] = lambda history: None,
) -> None:
    """Bring the `stored` loop to its end, from wherever it stands."""
    began, plan = time.monotonic(), plan_for(loop)
    try:
        if not why_finished(loop.spec, stored.history):
            with _workers(plan, reporter, ray_address) as executor:
                # The workers start their simulators while this process imports torch.
                traits = executor.submit(Lanes.measure)
                for _ in range(plan.workers - 1):
                    executor.submit(id)
                from cil_runtime.online.session import Session

                session = Session(loop, stored, plan, executor, traits.result(), reporter)
                session.run(began, on_round)
        from cil_runtime.online.rounds import evaluate_best

        evaluate_best(stored, plan, reporter)
    except CilError:
        # Another writer that has gone ahead explains any failure.
        stored.require_current()
        raise


def _workers(plan: Plan, reporter: Reporter, ray_address: str | None) -> Executor[Lanes]:
    named = [*plan.dataset.tasks, *plan.dataset.simulator.options.values(), plan.teacher]
    return Executor(
        Lanes,
        plan,
        {name: value for name, value in PROVIDED.items() if name in named},
        workers=plan.workers,
        timeout=plan.timeout,
        ray_address=ray_address,
        preload=[Lanes.__module__],
        on_loss=lambda: reporter.count({"writer_retries": 1}),
    )
