"""`learn`: a loop from a script or a notebook, on the same code as `cil run`."""

import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from os import PathLike
from typing import TYPE_CHECKING, Any

import yaml
from pydantic import ValidationError

from cil_runtime.api.errors import CilError, Reason, describe
from cil_runtime.api.location import Location
from cil_runtime.api.loop import RoundResult
from cil_runtime.api.resources import CILLoop
from cil_runtime.api.results import Evaluation
from cil_runtime.formats.loops import stage_folder
from cil_runtime.loops.rounds import identity_of
from cil_runtime.loops.stored import begin_loop
from cil_runtime.online.loop import play_loop
from cil_runtime.plugins import PROVIDED
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.storage import open_store

if TYPE_CHECKING:
    from cil_runtime.model import Policy
    from cil_runtime.model.agent import Agent

Row = dict[str, Any]
_DEFAULT_STEPS = 100_000


@dataclass(frozen=True)
class Learned:
    """The best round's policy, and how it came about."""

    agent: "Agent"
    policy: "Policy"
    evaluation: Evaluation | None
    """On scenes that no choice depended on."""
    history: list[Row]
    """A row for each round, with its validation scores, and the steps and seconds until its end."""
    manifest: str
    """The YAML of a loop that ends with the same weights."""


def learn(
    environment: str | Callable[[], Any],
    *,
    steps: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    uri: str | PathLike[str] | None = None,
    on_round: Callable[[Row], object] = lambda row: None,
) -> Learned:
    """Learn a Gymnasium environment, given its id or a function that makes it.

    It ends after `steps` simulator steps or after `seconds`, and with neither, after 100,000 steps.
    The rounds are kept at `uri`, if one is given, and a second call goes on from there.
    """
    task, options = _named(environment)
    name = re.sub("[^a-z0-9]+", "-", task.lower()).strip("-") or "loop"
    spec = {
        "seed": seed,
        "stopAt": {
            "simulatorSteps": _DEFAULT_STEPS if (steps, seconds) == (None, None) else steps,
            "seconds": seconds,
        },
        "dataset": {"simulator": {"name": "gymnasium", "options": options}, "tasks": [task]},
    }
    with tempfile.TemporaryDirectory(prefix="cil-") as scratch:
        loop = _loop(name, spec, uri or scratch)
        stored = begin_loop(open_store(loop.spec.storage), identity_of(loop, online=True))
        if best := stored.record.best_round:
            _confirm(loop.spec.storage.child(stage_folder(best, "run")))
        play_loop(loop, stored, Reporter(), on_round=lambda history: on_round(_rows(history)[-1]))
        from cil_runtime.model import load_policy

        policy, evaluation = load_policy(loop.spec.storage), stored.status().evaluation
    history = _rows(stored.history)
    # Steps repeat, where seconds don't.
    spec["stopAt"] = {"simulatorSteps": history[-1]["steps"]}
    again = _loop(name, spec, uri or f"cil-data/{name}").model_dump(mode="json", exclude_unset=True)
    manifest = yaml.safe_dump(
        {"apiVersion": loop.api_version, "kind": loop.kind} | again, sort_keys=False
    )
    return Learned(policy.agent(task), policy, evaluation, history, manifest)


def _confirm(run: Location) -> None:
    """A stored loop knows its environment only by name, and that may now stand for another."""
    from cil_runtime.online.learner import one_thread
    from cil_runtime.runs.record import open_run
    from cil_runtime.training.finished import confirm_result

    with one_thread():
        confirm_result(open_run(run))


def _named(environment: str | Callable[[], Any]) -> tuple[str, dict[str, Any]]:
    """The task and the simulator's options. Workers are sent what they couldn't import."""
    import gymnasium

    if isinstance(environment, str):
        if (spec := gymnasium.registry.get(environment)) is None:
            return environment, {}
        PROVIDED[environment] = spec
        # Where a task is registered is unknown, so the manifest names the package of its class.
        package = _module_of(spec.entry_point).partition(".")[0]
        return environment, {} if package == "gymnasium" else {"imports": [package]}
    if not callable(environment):
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"learn needs an id or a function that makes the environment, not a "
            f"{type(environment).__name__}: each worker makes its own",
        )
    task = re.sub(r"\W", "", getattr(environment, "__name__", "environment"))
    path, registered = f"{_module_of(environment)}:{task}", dict(gymnasium.registry)

    def make() -> Any:
        """The function may name an id that only the caller has registered."""
        for name, spec in registered.items():
            gymnasium.registry.setdefault(name, spec)
        return environment()

    PROVIDED[path] = make
    return task, {"make": path}


def _module_of(maker: Any) -> str:
    return str(
        maker.partition(":")[0]
        if isinstance(maker, str)
        else getattr(maker, "__module__", "__main__")
    )


def _loop(name: str, spec: Row, uri: str | PathLike[str]) -> CILLoop:
    try:
        fields = {"metadata": {"name": name}, "spec": spec | {"storage": {"uri": str(uri)}}}
        return CILLoop.model_validate(fields)
    except ValidationError as error:
        raise CilError(Reason.INVALID_SETTINGS, describe(error.errors()[0])) from None


def _rows(history: Sequence[RoundResult]) -> list[Row]:
    steps = accumulate(each.simulator_steps or 0 for each in history)
    seconds = accumulate(each.seconds or 0 for each in history)
    return [
        {
            "round": each.round,
            "steps": steps,
            "seconds": round(seconds, 2),
            "mean_return": each.validation and each.validation.mean_return,
            "success_rate": each.validation and each.validation.success_rate,
        }
        for each, steps, seconds in zip(history, steps, seconds, strict=True)
    ]
