"""`cil verify`: finds damage in a stored dataset, run or loop."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.cli.options import EndpointUrl, Region
from cil_runtime.cli.output import prints_to_stderr
from cil_runtime.formats.loops import stage_folder

if TYPE_CHECKING:
    from cil_runtime.datasets import Dataset
    from cil_runtime.runs.record import Run


def verify(
    uri: Annotated[str, typer.Argument(help="A resource's storage.uri.")],
    replay: Annotated[
        int, typer.Option(min=0, metavar="N", help="Also simulate N of a dataset's groups again.")
    ] = 0,
    policy: Annotated[
        str | None,
        typer.Option(metavar="URI", help="Where the policy that drove the dataset has moved to."),
    ] = None,
    teacher: Annotated[
        str | None, typer.Option(metavar="URI", help="Where the dataset's teacher has moved to.")
    ] = None,
    endpoint_url: EndpointUrl = None,
    region: Region = None,
) -> None:
    """Check every checksum of a dataset, a run or a loop, and name what is damaged."""
    from cil_runtime.cli.stored import open_stored
    from cil_runtime.datasets import Dataset
    from cil_runtime.runs.record import Run

    location = Location(uri=uri, endpoint_url=endpoint_url, region=region)
    stored = open_stored(location)
    if isinstance(stored, Dataset):
        _verify_dataset(stored)
        if replay:
            _replay(stored, location, replay, policy, teacher)
    elif replay:
        kind = "run" if isinstance(stored, Run) else "loop"
        raise CilError(Reason.INVALID_SETTINGS, f"--replay is for datasets; {uri} is a {kind}")
    elif isinstance(stored, Run):
        _verify_run(stored, location)
    else:
        for number in (each.round for each in stored.history if not each.pruned):
            for folder in (stage_folder(number, "dataset"), stage_folder(number, "run")):
                typer.echo(f"{folder}: ", nl=False)
                verify(location.child(folder).uri, endpoint_url=endpoint_url, region=region)


def _verify_dataset(dataset: "Dataset") -> None:
    from cil_runtime.datasets.integrity import find_damage

    _report(find_damage(dataset), "damaged files")
    manifest = dataset.manifest
    state = "" if manifest.complete else " so far (the dataset is unfinished)"
    if manifest.pictures:
        state = f", {manifest.pictures:,} pictures{state}"
    typer.echo(f"ok: {len(manifest.shards):,} shards, {manifest.scene_count:,} scenes{state}")


def _replay(
    dataset: "Dataset", location: Location, count: int, policy: str | None, teacher: str | None
) -> None:
    from cil_runtime.branching.replay import replay_groups
    from cil_runtime.datasets.shards import current_platform

    uris = policy or dataset.manifest.policy_uri, teacher or dataset.manifest.teacher_uri
    places = [Location(**dict(location) | {"uri": each}) if each else None for each in uris]
    with prints_to_stderr():
        replayed = _report(replay_groups(dataset, count, *places), "groups that don't replay")
    if not replayed:
        typer.echo("there is no group to replay")
        return
    here = current_platform(with_policy=dataset.manifest.identity.has_policy)
    exact = not dataset.manifest.identity.recipe.online and all(
        shard.platform == here for shard in dataset.manifest.shards
    )
    how = "bit for bit" if exact else "in their first decisions, but for rounding"
    typer.echo(f"ok: {replayed:,} groups replay {how}")


def _verify_run(run: "Run", location: Location) -> None:
    digest = run.record.result.weights_digest
    policy_damage = _policy_damage(location, digest) if digest else []
    _report([*run.damage(), *policy_damage], "damaged files")
    policy_note = ", the policy" if digest else ""
    typer.echo(f"ok: {len(run.record.checkpoints)} checkpoints{policy_note} and the curves")


def _policy_damage(run: Location, digest: str) -> list[str]:
    from cil_runtime.model import load_policy

    try:
        with prints_to_stderr():
            found = load_policy(run).weights_digest
    except CilError as error:
        if error.reason not in {Reason.DAMAGED_DATA, Reason.NOT_FOUND}:
            raise
        return [error.message]
    return [] if found == digest else [f"the policy in {run.uri} isn't the one that it exported"]


def _report(findings: Iterable[str | None], what: str) -> int:
    """Print problems as they are found and then fail, or else count the sound findings."""
    sound = problems = 0
    for finding in findings:
        if finding is None:
            sound += 1
        else:
            problems += 1
            typer.echo(finding, err=True)
    if problems:
        raise CilError(Reason.DAMAGED_DATA, f"{what}: {problems:,}")
    return sound
