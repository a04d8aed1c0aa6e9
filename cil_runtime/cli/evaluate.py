"""`cil evaluate`: a stored policy's closed-loop success on held-out scenes."""

from typing import TYPE_CHECKING, Annotated

import typer

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.api.recipes import EvaluationSettings, SimulatorSettings
from cil_runtime.api.results import Evaluation, Score
from cil_runtime.cli.options import AsJson, EndpointUrl, Region, parse_simulator_options

if TYPE_CHECKING:
    from cil_runtime.model import Policy

Sources = list[tuple[SimulatorSettings, tuple[str, ...]]]


def evaluate(
    policy_uri: Annotated[str, typer.Argument(help="A finished run, or its policy folder.")],
    task: Annotated[
        list[str] | None, typer.Option(help="A task; repeatable. Unset, all that it learned.")
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, max=100_000, help="Episodes for each task.")
    ] = None,
    max_steps: Annotated[
        int | None, typer.Option(min=1, max=100_000, help="Simulator steps in an episode.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Decides the scenes.")] = None,
    simulator: Annotated[
        str | None, typer.Option(help="A simulator in place of the policy's.", metavar="NAME")
    ] = None,
    options: Annotated[
        str | None, typer.Option(help="Simulator options in place of its own.", metavar="JSON")
    ] = None,
    endpoint_url: EndpointUrl = None,
    region: Region = None,
    as_json: AsJson = False,
) -> None:
    """Play a policy, and the expert beside it, on held-out scenes.

    For a run, whatever isn't given is as in the run's own evaluation.
    """
    from cil_runtime.model import load_policy

    location = Location(uri=policy_uri, endpoint_url=endpoint_url, region=region)
    policy = load_policy(location)
    settings, sources = _as_trained(location, policy)
    given = {"episodes_per_task": episodes, "max_steps": max_steps, "seed": seed}
    settings = EvaluationSettings(
        **dict(settings) | {k: v for k, v in given.items() if v is not None}
    )

    if simulator is not None:
        sources = [(SimulatorSettings(name=simulator), policy.tasks)]
    if not sources:
        raise CilError(Reason.INVALID_SETTINGS, "the policy names no simulator; give --simulator")
    if options is not None:
        change = {"options": parse_simulator_options(options)}
        sources = [(each.model_copy(update=change), tasks) for each, tasks in sources]

    result = _play(policy, sources, task or list(policy.tasks), settings)
    if as_json:
        print(result.model_dump_json(indent=2, exclude_none=True))
    else:
        _print_table(result)


def _as_trained(location: Location, policy: "Policy") -> tuple[EvaluationSettings, Sources]:
    """The settings, and each simulator with its tasks, that the stored files suggest."""
    from cil_runtime.storage import open_store
    from cil_runtime.training.run import is_run, open_run

    if not is_run(open_store(location)):
        return EvaluationSettings(), [(policy.simulator, policy.tasks)] if policy.simulator else []
    record = open_run(location).record
    settings = record.recipe.evaluation
    if not settings.episodes_per_task:
        settings = EvaluationSettings(max_steps=settings.max_steps, seed=settings.seed)
    return settings, [(dataset.simulator, dataset.tasks) for dataset in record.datasets]


def _play(
    policy: "Policy", sources: Sources, tasks: list[str], settings: EvaluationSettings
) -> Evaluation:
    import torch
    from rich.console import Console
    from rich.progress import Progress

    from cil_runtime.training.evaluation import play_episodes, start_simulators
    from cil_runtime.training.ranks import Ranks

    for task in tasks:
        policy.model.config.task_index(task)
    # One observation at a time is too little work to share, and this is how a run evaluates.
    torch.set_num_threads(1)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        row = bar.add_task("evaluating", total=None)
        return play_episodes(
            policy,
            start_simulators(sources, only=tasks),
            settings,
            split="test",
            ranks=Ranks(),
            progress=lambda done, total: bar.update(row, completed=done, total=total),
        ).summary()


def _print_table(result: Evaluation) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table("task", "episodes", "success", "expert", "steps to success", "return", box=None)
    for name, score in result.tasks.items():
        table.add_row(name, *_cells(score))
    if len(result.tasks) > 1:
        table.add_row("all", *_cells(result), style="bold")
    Console(markup=False, emoji=False, highlight=False).print(table)


def _cells(score: Score) -> tuple[str, ...]:
    def rate(value: float | None, interval: list[float] | None) -> str:
        return f"{value:.0%} ({interval[0]:.0%}-{interval[1]:.0%})" if interval else "-"

    steps = score.mean_steps_to_success
    return (
        str(score.episodes),
        rate(score.success_rate, score.success_interval),
        rate(score.expert_success_rate, score.expert_success_interval),
        "-" if steps is None else f"{steps:.1f}",
        f"{score.mean_return:.4g}",
    )
