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
from cil_runtime.api.loop import RoundResult
from cil_runtime.api.resources import CILLoop
from cil_runtime.api.results import Baseline, Evaluation
from cil_runtime.evaluation.simulators import name_environment
from cil_runtime.loops.rounds import identity_of
from cil_runtime.loops.stored import begin_loop
from cil_runtime.online.loop import play_loop
from cil_runtime.outside import provide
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
    baseline: Baseline | None
    """What the policy that was given scores on the same scenes, and whether it is beaten."""
    history: list[Row]
    """A row for each round, with its validation scores, and the steps and seconds until its end."""
    manifest: str
    """The YAML of a loop that ends with the same weights."""


def learn(
    environment: str | Callable[[], Any],
    *,
    policy: Any = None,
    steps: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    uri: str | PathLike[str] | None = None,
    on_round: Callable[[Row], object] = lambda row: None,
) -> Learned:
    """Learn a Gymnasium environment, given its id or a function that makes it.

    It ends after `steps` simulator steps or after `seconds`, and with neither, after 100,000 steps.
    `policy` is one to improve: a function, a class or object with `act`, a model or a file.
    The rounds are kept at `uri`, if one is given, and a second call goes on from there.
    """
    task, options = name_environment(environment)
    name = re.sub("[^a-z0-9]+", "-", task.lower()).strip("-") or "loop"
    spec: Row = {
        "seed": seed,
        "stopAt": {
            "simulatorSteps": _DEFAULT_STEPS if (steps, seconds) == (None, None) else steps,
            "seconds": seconds,
        },
        "dataset": {"simulator": {"name": "gymnasium", "options": options}, "tasks": [task]},
    }
    if policy is not None:
        source = provide(policy)
        spec["initFrom"] = {"name": source} if isinstance(source, str) else source.to_json()
    with tempfile.TemporaryDirectory(prefix="cil-") as scratch:
        loop = _loop(name, spec, uri or scratch)
        stored = begin_loop(open_store(loop.spec.storage), identity_of(loop, online=True))
        play_loop(loop, stored, Reporter(), on_round=lambda history: on_round(_rows(history)[-1]))
        from cil_runtime.model import load_policy

        best, status = load_policy(loop.spec.storage), stored.status()
    history = _rows(stored.history)
    # Steps repeat, where seconds don't.
    spec["stopAt"] = {"simulatorSteps": history[-1]["steps"]}
    spec["costlySteps"] = stored.history[0].costly_steps
    again = _loop(name, spec, uri or f"cil-data/{name}").model_dump(mode="json", exclude_unset=True)
    manifest = yaml.safe_dump(
        {"apiVersion": loop.api_version, "kind": loop.kind} | again, sort_keys=False
    )
    return Learned(best.agent(task), best, status.evaluation, status.baseline, history, manifest)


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
