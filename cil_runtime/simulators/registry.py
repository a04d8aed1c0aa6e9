"""Finds a simulator by name and checks its tasks, without importing any physics."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

from cil_runtime.api.errors import CilError, Reason, suggestion
from cil_runtime.plugins import Plugins
from cil_runtime.simulators.protocol import (
    Simulator,
    SimulatorFactory,
)

RECORDED = "(none)"
"""Stored as the simulator of demonstrations that name none."""

_BUILT_IN = {
    "toy": "cil_runtime.simulators.toy:Toy",
    "metaworld": "cil_runtime.simulators.metaworld:MetaWorld",
    "gymnasium": "cil_runtime.simulators.gymnasium:Gymnasium",
    "robosuite": "cil_runtime.simulators.robosuite:Robosuite",
}
SIMULATORS = Plugins(
    "simulator", "spec.simulator.name", "cil.simulators", _BUILT_IN, Reason.INVALID_SETTINGS
)
_registered: dict[str, SimulatorFactory] = {}


def register_simulator(name: str, factory: SimulatorFactory) -> None:
    """Make `name` resolve to `factory` in this process.

    Ray workers and training ranks are other processes: they need an entry point or an import path.
    """
    if name in _BUILT_IN:
        raise CilError(Reason.INVALID_SETTINGS, f"{name!r} is a built-in simulator's name")
    _registered[name] = factory


def load_simulator(name: str) -> SimulatorFactory:
    """Resolve a built-in or registered name, an entry point, or an import path `module:Class`."""
    if name in _registered:
        return _registered[name]
    if name == RECORDED:
        message = "there is no simulator, since the demonstrations were imported without one"
        raise CilError(Reason.INVALID_SETTINGS, message)
    factory = SIMULATORS.load(name)
    if not (callable(factory) and callable(getattr(factory, "tasks", None))):
        raise SIMULATORS.refusal(
            f"{name!r} is not a simulator; expected a class with a static method tasks(options)"
        )
    return cast(SimulatorFactory, factory)


def create_simulator(name: str, options: Mapping[str, Any], tasks: Sequence[str] = ()) -> Simulator:
    """Start the simulator that `spec.simulator` describes, ready for the resolved `tasks`."""
    factory = load_simulator(name)
    with naming_missing_modules(name):
        if tasks and hasattr(factory, "options_for"):
            options = factory.options_for(options, tasks)
        return factory(options)


def resolve_tasks(name: str, options: Mapping[str, Any], tasks: Sequence[str]) -> list[str]:
    """Check the options and the tasks, expand suites such as MT10, and drop repeats."""
    factory = load_simulator(name)
    with naming_missing_modules(name):
        try:
            offered = factory.tasks(options)
        except ValueError as error:
            raise CilError(Reason.INVALID_SETTINGS, f"spec.simulator.options: {error}") from error
        suites = factory.suites(options) if hasattr(factory, "suites") else {}
    resolved = dict.fromkeys(task for entry in tasks for task in suites.get(entry, [entry]))
    for task in resolved:
        if task not in offered:
            hint = suggestion(task, [*offered, *suites]) or f"; it has {', '.join(offered)}"
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"spec.tasks: {name} has no task {task!r}{hint}",
            )
    if hasattr(factory, "options_for"):
        factory.options_for(options, list(resolved))
    return list(resolved)


def canonical_options(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Checked options in the form that a dataset stores and is fingerprinted by."""
    factory = load_simulator(name)
    if hasattr(factory, "canonical_options"):
        return dict(factory.canonical_options(options))
    return dict(options)


@contextmanager
def naming_missing_modules(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        extra = "robosuite" if name == "robosuite" else "runtime"
        fix = f"run: pip install 'cil[{extra}]'" if name in _BUILT_IN else "install it here"
        raise CilError(
            Reason.MISSING_EXTRA,
            f"the simulator {name} needs the Python module {error.name!r}; {fix}",
        ) from error
