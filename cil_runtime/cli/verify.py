"""`cil verify`: finds damage in a stored dataset, run or loop."""

from collections.abc import Iterable
from typing import Annotated

import typer

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.cli.options import EndpointUrl, Region
from cil_runtime.cli.output import prints_to_stderr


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
    from cil_runtime.datasets.integrity import find_damage
    from cil_runtime.formats.loops import stage_folder
    from cil_runtime.loops.stored import Loop

    location = Location(uri=uri, endpoint_url=endpoint_url, region=region)
    stored = open_stored(location)
    if isinstance(stored, Loop):
        if replay:
            raise CilError(Reason.INVALID_SETTINGS, f"--replay is for datasets; {uri} is a loop")
        for number in (each.round for each in stored.history if not each.pruned):
            for folder in (stage_folder(number, "dataset"), stage_folder(number, "run")):
                typer.echo(f"{folder}: ", nl=False)
                verify(location.child(folder).uri, endpoint_url=endpoint_url, region=region)
        return
    if not isinstance(stored, Dataset):
        if replay:
            raise CilError(Reason.INVALID_SETTINGS, f"--replay is for datasets; {uri} is a run")
        digest = stored.record.result.weights_digest
        policy_damage = _policy_damage(location, digest) if digest else []
        _report([*stored.damage(), *policy_damage], "damaged files")
        policy_note = ", the policy" if digest else ""
        typer.echo(f"ok: {len(stored.record.checkpoints)} checkpoints{policy_note} and the curves")
        return

    manifest = stored.manifest
    _report(find_damage(stored), "damaged files")
    state = "" if manifest.complete else " so far (the dataset is unfinished)"
    if manifest.pictures:
        state = f", {manifest.pictures:,} pictures{state}"
    typer.echo(f"ok: {len(manifest.shards):,} shards, {manifest.scene_count:,} scenes{state}")
    if replay:
        from cil_runtime.branching.replay import replay_groups

        uris = policy or manifest.policy_uri, teacher or manifest.teacher_uri
        places = [Location(**dict(location) | {"uri": each}) if each else None for each in uris]
        with prints_to_stderr():
            findings = replay_groups(stored, replay, *places)
            replayed = _report(findings, "groups that don't replay")
        typer.echo(f"ok: {replayed:,} groups replay bit for bit")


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
