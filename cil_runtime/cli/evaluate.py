"""`cil evaluate`: a stored policy's closed-loop success on held-out scenes."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.cli.extras import require_extra
from cil_runtime.cli.options import AsJson, EndpointUrl, Region, parse_simulator_options
from cil_runtime.cli.output import print_table, prints_to_stderr, write_file
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.visual.tables import score_rows

if TYPE_CHECKING:
    from cil_runtime.evaluation.scenes import Episodes
    from cil_runtime.model import Policy
    from cil_runtime.simulators.protocol import Simulator


def evaluate(
    policy_uri: Annotated[str, typer.Argument(help="A finished run, a loop or a policy folder.")],
    task: Annotated[
        list[str] | None, typer.Option(help="A task or a suite; repeatable. Unset, all it learned.")
    ] = None,
    episodes_per_task: Annotated[
        int | None, typer.Option(min=1, max=100_000, help="Episodes for each task.")
    ] = None,
    max_steps: Annotated[
        int | None, typer.Option(min=1, max=100_000, help="Simulator steps in an episode.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, max=2**31 - 1, help="Decides the scenes.")
    ] = None,
    success_at_end: Annotated[
        bool | None, typer.Option(help="Count a success only if it holds when the episode ends.")
    ] = None,
    instruction: Annotated[
        list[str] | None,
        typer.Option(help="A sentence in place of each task's own; repeatable.", metavar="TEXT"),
    ] = None,
    simulator: Annotated[
        str | None, typer.Option(help="A simulator in place of the policy's.", metavar="NAME")
    ] = None,
    options: Annotated[
        str | None, typer.Option(help="Simulator options in place of its own.", metavar="JSON")
    ] = None,
    videos: Annotated[
        Path | None,
        typer.Option(
            help="Save MP4 files here, failures first.", metavar="FOLDER", file_okay=False
        ),
    ] = None,
    max_videos: Annotated[int, typer.Option(min=1, help="How many videos to save.")] = 5,
    endpoint_url: EndpointUrl = None,
    region: Region = None,
    as_json: AsJson = False,
) -> None:
    """Play a policy, and the expert beside it, on held-out scenes.

    Whatever isn't given is as in the evaluation of the run that made the policy.
    """
    from cil_runtime.model import load_policy

    with prints_to_stderr():
        policy = load_policy(Location(uri=policy_uri, endpoint_url=endpoint_url, region=region))
    if instruction:
        if not (policy.config.inputs and policy.config.inputs.wordings):
            message = "--instruction: the policy was trained without spec.inputs.instruction"
            raise CilError(Reason.INVALID_SETTINGS, message)
        policy.wordings = instruction
    # A run that skipped its evaluation stored 0 episodes, which falls back to the default here.
    rules = {name: value for name, value in policy.provenance.evaluation if value}
    given = {"episodes_per_task": episodes_per_task, "max_steps": max_steps, "seed": seed}
    given["success_at_end"] = success_at_end
    rules |= {name: value for name, value in given.items() if value is not None}
    settings = EvaluationRecipe.model_validate(rules)
    change: dict[str, object] = {} if simulator is None else {"name": simulator, "options": {}}
    if options is not None:
        change["options"] = parse_simulator_options(options)

    with prints_to_stderr():
        simulators = _simulators(policy, task or policy.tasks, change)
        if videos:
            require_extra("report")
            from cil_runtime.visual import video

            video.prepare(simulators, videos)
        episodes = _play(policy, simulators, settings)
    results, summary = episodes.results("test", settings.seed), episodes.summary().to_json()
    if as_json:
        print(json.dumps(summary | {"perEpisode": [each.to_json() for each in results]}, indent=2))
    else:
        print_table("task", score_rows(summary))
    if videos:
        with prints_to_stderr():
            for name, data in video.film_videos(policy, simulators, settings, results, max_videos):
                write_file(videos / name, data)


def _simulators(
    policy: "Policy", names: Sequence[str], change: dict[str, object]
) -> dict[str, "Simulator"]:
    """For each task or suite named, the simulator that it was learned on, with `change` made."""
    from cil_runtime.evaluation.scenes import start_simulators
    from cil_runtime.simulators.registry import load_simulator

    datasets = [
        dataset.model_copy(update={"simulator": dataset.simulator.model_copy(update=change)})
        for dataset in policy.provenance.datasets
    ]
    for dataset in datasets:
        factory = load_simulator(dataset.simulator.name)
        if hasattr(factory, "suites"):
            suites = factory.suites(dataset.simulator.options)
            names = [task for name in names for task in suites.get(name, [name])]
    for name in names:
        policy.config.task_index(name)
        policy.provenance.dataset_of(name)
    return start_simulators(datasets, only=names)


def _play(
    policy: "Policy", simulators: dict[str, "Simulator"], settings: EvaluationRecipe
) -> "Episodes":
    import torch
    from rich.console import Console
    from rich.progress import Progress

    from cil_runtime.evaluation.scenes import play_episodes
    from cil_runtime.ranks import Ranks

    # One observation at a time is too little work to share, and this is how a run evaluates.
    torch.set_num_threads(1)
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        row = bar.add_task("evaluating", total=None)
        return play_episodes(
            policy,
            simulators,
            settings,
            split="test",
            ranks=Ranks(),
            progress=lambda done, total: bar.update(row, completed=done, total=total),
        )
