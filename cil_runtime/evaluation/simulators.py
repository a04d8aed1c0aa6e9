"""Chooses the simulator to play a policy in."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.formats.provenance import PinnedDataset
from cil_runtime.formats.recipes import SimulatorRecipe
from cil_runtime.plugins import PROVIDED
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.simulators.registry import create_simulator, load_simulator, resolve_tasks

if TYPE_CHECKING:
    from cil_runtime.model import Policy

Options = Mapping[str, Any] | None


def simulators_for(
    policy: "Policy | None", tasks: Sequence[str], name: str | None, options: Options
) -> dict[str, Simulator]:
    """One for each task of `tasks`, which may name suites. `policy` is None if it isn't cil's."""
    if policy is None:
        recipe = recipe_for(None, name, options)
        tasks = resolve_tasks(recipe.name, recipe.options, require_tasks(tasks))
        return dict.fromkeys(tasks, create_simulator(recipe.name, recipe.options, tasks))
    from cil_runtime.evaluation.scenes import start_simulators

    datasets = [
        dataset.model_copy(update={"simulator": recipe_for(dataset, name, options)})
        for dataset in policy.provenance.datasets
    ]
    tasks = tasks or policy.tasks
    for dataset in datasets:
        factory = load_simulator(dataset.simulator.name)
        if hasattr(factory, "suites"):
            suites = factory.suites(dataset.simulator.options)
            tasks = [task for entry in tasks for task in suites.get(entry, [entry])]
    for task in tasks:
        policy.config.task_index(task)
        policy.provenance.dataset_of(task)
    return start_simulators(datasets, only=tasks)


def recipe_for(
    learned: PinnedDataset | None, name: str | None, options: Options
) -> SimulatorRecipe:
    """The simulator that is named, or else the one that was learned on, or else gymnasium."""
    own = learned.simulator if learned and not name else None
    if options is None:
        options = own.options if own else {}
    return SimulatorRecipe(name=own.name if own else name or "gymnasium", options=dict(options))


def require_tasks(tasks: Sequence[str]) -> Sequence[str]:
    if not tasks:
        message = "--task: name the task, such as Hopper-v5, since this policy doesn't record it"
        raise CilError(Reason.INVALID_SETTINGS, message)
    return tasks


def name_environment(environment: str | Callable[[], Any]) -> tuple[str, dict[str, Any]]:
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
            f"cil needs an id or a function that makes the environment, not a "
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
    if isinstance(maker, str):
        return maker.partition(":")[0]
    # Shimmy registers partials, whose own module is functools.
    return str(getattr(getattr(maker, "func", maker), "__module__", "__main__"))
