"""`cil evaluate`: any policy's closed-loop success on held-out scenes."""

import json
from pathlib import Path
from typing import Annotated

import typer

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.cli.extras import require_extra
from cil_runtime.cli.options import AsJson, EndpointUrl, Region, parse_simulator_options
from cil_runtime.cli.output import print_table, prints_to_stderr, write_file
from cil_runtime.cli.playing import AnyPolicy, progress_bar
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.visual.tables import score_rows


def evaluate(
    policy_name: AnyPolicy,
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
    """Play any policy, and the expert beside it, on held-out scenes.

    For one of cil's, whatever isn't given is as in the evaluation of the run that made it.
    """
    import torch

    from cil_runtime.evaluation.baseline import evaluate_outside
    from cil_runtime.evaluation.scenes import play_episodes
    from cil_runtime.evaluation.simulators import simulators_for
    from cil_runtime.outside import own_policy, source_of
    from cil_runtime.ranks import Ranks

    # One observation at a time is too little work to share, and this is how a run evaluates.
    torch.set_num_threads(1)
    source = source_of(policy_name, endpoint_url=endpoint_url, region=region)
    with prints_to_stderr():
        policy = own_policy(source)
    if instruction:
        if not (policy and policy.config.inputs and policy.config.inputs.wordings):
            message = "--instruction: the policy was trained without spec.inputs.instruction"
            raise CilError(Reason.INVALID_SETTINGS, message)
        policy.wordings = instruction
    if videos and not policy:
        message = "--videos takes one of cil's policies; cil diagnose -o FILE.html films any other"
        raise CilError(Reason.INVALID_SETTINGS, message)
    # A run that skipped its evaluation stored 0 episodes, which falls back to the default here.
    rules = {name: value for name, value in policy.provenance.evaluation if value} if policy else {}
    given = {"episodes_per_task": episodes_per_task, "max_steps": max_steps, "seed": seed}
    given["success_at_end"] = success_at_end
    rules |= {name: value for name, value in given.items() if value is not None}
    settings = EvaluationRecipe.model_validate(rules)
    parsed = None if options is None else parse_simulator_options(options)

    with prints_to_stderr(), progress_bar("evaluating") as progress:
        simulators = simulators_for(policy, task or (), simulator, parsed)
        if videos:
            require_extra("report")
            from cil_runtime.visual import video

            video.prepare(simulators, videos)
        if policy:
            episodes = play_episodes(
                policy, simulators, settings, split="test", ranks=Ranks(), progress=progress
            )
        else:
            episodes = evaluate_outside(source, simulators, settings, progress)
    results, summary = episodes.results("test", settings.seed), episodes.summary().to_json()
    if as_json:
        print(json.dumps(summary | {"perEpisode": [each.to_json() for each in results]}, indent=2))
    else:
        print_table("task", score_rows(summary))
    if policy and videos:
        with prints_to_stderr():
            for name, data in video.film_videos(policy, simulators, settings, results, max_videos):
                write_file(videos / name, data)
