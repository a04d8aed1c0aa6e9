"""One round of a loop as an ordinary dataset and run."""

import hashlib
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeVar

from pydantic import ValidationError

from cil_runtime.api.errors import CilError, Reason, describe
from cil_runtime.api.location import Location
from cil_runtime.api.loop import CHANGEABLE, MOST_ROUNDS, LoopStatus
from cil_runtime.api.partial import Fields, merged
from cil_runtime.api.resources import CILDataset, CILLoop, CILTrainingRun, Key
from cil_runtime.api.training import TrainingWorkers
from cil_runtime.formats.loops import LoopIdentity, stage_folder
from cil_runtime.formats.recipes import AlgorithmRecipe
from cil_runtime.loops import recipe
from cil_runtime.messages.rounds import ROUND_ANNOTATION, RoundNote

LOOP_LABEL = "cil.dev/loop"
ROUND_LABEL = "cil.dev/round"
# A name has at most 253 characters, and the round's number takes four.
_LONGEST_STEM = 249
# With demonstrations, round 1 imports them. The dataset's other fields are for the later rounds.
_OF_AN_IMPORT = CHANGEABLE | {"demonstrations", "simulator", "tasks", "cameras"}
_ONLINE_FIELDS = (
    *(f"dataset.{name}." for name in ("simulator", "tasks", "seed", "k", "discount")),
    "dataset.demonstrations.",
    *(f"training.{name}." for name in ("seed", "learningRate", "selection", "evaluation")),
    *(f"training.model.{name}." for name in ("name", "options.hidden", "options.layers")),
    "training.validation.episodesPerTask.",
)
_KUEUE = "kueue.x-k8s.io/"

StageT = TypeVar("StageT", CILDataset, CILTrainingRun)


class Stages(NamedTuple):
    """The two resources of a round."""

    dataset: CILDataset
    run: CILTrainingRun


def stage_keys(loop: CILLoop, number: int) -> tuple[Key, Key]:
    stem = loop.metadata.name
    if len(stem) > _LONGEST_STEM:
        unique = hashlib.sha256(stem.encode()).hexdigest()[:8]
        stem = f"{stem[: _LONGEST_STEM - 9].rstrip('-.')}-{unique}"
    name = f"{stem}-{number:03d}"
    return Key("CILDataset", name), Key("CILTrainingRun", name)


def recipe_version(loop: CILLoop) -> int:
    pinned = loop.status.recipe_version if loop.status else None
    # A loop that no later version changes keeps 1, and so matches what earlier releases stored.
    newest = recipe.NEWEST_VERSION if "cameras" in loop.spec.dataset else 1
    version = loop.spec.recipe_version or pinned or newest
    if version > recipe.NEWEST_VERSION:
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"spec.recipeVersion: this loop needs version {version}, and this release of cil has "
            f"versions up to {recipe.NEWEST_VERSION}; upgrade cil",
        )
    return version


def identity_of(loop: CILLoop, *, online: bool = False) -> LoopIdentity:
    spec, start = loop.spec, loop.spec.init_from
    return LoopIdentity(
        recipe_version=recipe_version(loop),
        dataset={name: value for name, value in spec.dataset.items() if name not in CHANGEABLE},
        training={name: value for name, value in spec.training.items() if name not in CHANGEABLE},
        init_from=start and (start.uri or start.training_run or start.name),
        replay_rounds=spec.replay_rounds,
        seed=spec.seed or 0,
        online=online,
        algorithm=AlgorithmRecipe.of(spec.algorithm) if spec.algorithm else None,
    )


def goes_online(loop: CILLoop) -> bool:
    """Whether one standing learner can play it: it sets nothing that only stages have."""
    spec, identity = loop.spec, identity_of(loop)
    given = set(_paths({"dataset": identity.dataset, "training": identity.training}))
    workers = TrainingWorkers(**spec.training.get("workers", {}))
    return (
        all(path.startswith(_ONLINE_FIELDS) for path in given)
        and spec.training.get("model", {"name": "mlp"}).get("name") == "mlp"
        and not (spec.init_from and spec.init_from.training_run)
        and not (spec.replay_rounds or spec.recipe_version)
        and workers.replicas * workers.ranks_per_pod == 1
        and not workers.gpus_per_pod
    )


def _paths(fields: Fields) -> Iterator[str]:
    for name, value in fields.items():
        inner = _paths(value) if isinstance(value, dict) else [""]
        yield from (f"{name}.{path}" for path in inner)


def build_round(loop: CILLoop, number: int) -> Stages:
    """Raises `CilError` if the user's fields and the recipe's don't make a valid spec."""
    return Stages(_build_dataset(loop, number), _build_run(loop, number))


def outside_inputs(loop: CILLoop) -> dict[str, Key | Location]:
    """What the loop reads besides its own rounds, by the field that names it."""
    spec, start = loop.spec, loop.spec.init_from
    if start and goes_online(loop):
        plain = loop.model_copy(update={"spec": spec.model_copy(update={"init_from": None})})
        return outside_inputs(plain) | ({"spec.initFrom": start.location} if start.location else {})
    dataset, run = build_round(loop, 1)
    inputs = {_in_loop("dataset", field): source for field, source in dataset.inputs.items()}
    inputs |= {_in_loop("training", field): source for field, source in run.inputs.items()}
    own = dataset.spec.storage.plain()
    return {field: source for field, source in inputs.items() if source != own}


def _in_loop(part: str, field: str) -> str:
    """The loop's name for a field of a round's spec."""
    if field in ("spec.policy", "spec.initFrom"):
        return "spec.initFrom"
    return field.replace("spec", f"spec.{part}", 1)


def _build_dataset(loop: CILLoop, number: int) -> CILDataset:
    fields = merged(
        recipe.dataset_defaults(_round(loop, number)),
        {"pod": loop.spec.pod},
        loop.spec.dataset,
        {"storage": _place(loop, number, "dataset")},
    )
    if number > 1:
        fields.pop("demonstrations", None)
    if "demonstrations" in fields:
        fields = {name: fields[name] for name in fields.keys() & _OF_AN_IMPORT}
    elif policy := _earlier_policy(loop, number):
        fields["policy"] = policy
    elif "policy" in fields.get("candidates", {}):
        fields = merged(fields, {"candidates": {"policy": 0}})
    return _build(CILDataset, loop, number, fields, {})


def _build_run(loop: CILLoop, number: int) -> CILTrainingRun:
    own = [_place(loop, each, "dataset") for each in _rounds_read(loop, number)]
    fields = merged(
        recipe.training_defaults(_round(loop, number)),
        {"pod": loop.spec.pod},
        loop.spec.training,
        {
            "datasets": [*loop.spec.training.get("datasets", []), *own],
            "storage": _place(loop, number, "run"),
        },
    )
    if policy := _earlier_policy(loop, number):
        fields["initFrom"] = policy
    if loop.spec.algorithm:
        fields["algorithm"] = loop.spec.algorithm.to_json()
    note = RoundNote(round=number, identity=identity_of(loop), keep=rounds_kept(loop, number))
    annotations = {ROUND_ANNOTATION: note.model_dump_json(exclude_none=True)}
    return _build(CILTrainingRun, loop, number, fields, annotations)


def rounds_kept(loop: CILLoop, number: int) -> list[int] | None:
    """The rounds that stay beside the best one, once round `number` is finished. None is all."""
    if loop.spec.keep_rounds is None:
        return None
    # A retry of this round's run opens its datasets again, and a later round may be asked for.
    read = {*_rounds_read(loop, number), *_rounds_read(loop, number + 1)} - {number + 1}
    return sorted(read | set(recipe.latest_rounds(number, loop.spec.keep_rounds)))


def _rounds_read(loop: CILLoop, number: int) -> list[int]:
    if count := loop.spec.replay_rounds:
        return recipe.latest_rounds(number, count)
    return list(recipe.training_defaults(_round(loop, number))["datasets"])


def _round(loop: CILLoop, number: int) -> recipe.Round:
    identity, status = identity_of(loop), loop.status or LoopStatus()
    return recipe.Round(
        version=identity.recipe_version,
        number=number,
        has_policy=_earlier_policy(loop, number) is not None,
        search=bool(status.search),
        counted_tasks=status.tasks,
        algorithm=rule.name if (rule := identity.algorithm) else identity.training.get("objective"),
        earlier=[each for each in status.history or () if each.round < number],
        dataset=identity.dataset,
        training=identity.training,
    )


def _earlier_policy(loop: CILLoop, number: int) -> Fields | None:
    if number > 1:
        return _place(loop, number - 1, "run")
    start = loop.spec.init_from
    if start and (start.name or (start.uri or "").endswith((".zip", ".onnx"))):
        # An online loop's rounds are built only to check its fields, and it loads this itself.
        if goes_online(loop):
            return None
        raise CilError(
            Reason.INVALID_SETTINGS,
            "spec.initFrom: only an online loop can improve a policy that isn't cil's own, and "
            "this one sets a field that only a loop in stages has",
        )
    return start.to_json() if start else None


def _place(loop: CILLoop, number: int, stage: Literal["dataset", "run"]) -> Fields:
    """Rounds name each other by place, so that a finished round's resources can be deleted."""
    return loop.spec.storage.child(stage_folder(number, stage)).to_json()


def _build(
    kind: type[StageT], loop: CILLoop, number: int, fields: Fields, annotations: dict[str, str]
) -> StageT:
    labels = loop.metadata.labels or {}
    metadata = {
        "name": stage_keys(loop, number)[0].name,
        "namespace": loop.metadata.namespace,
        "labels": {
            **{name: value for name, value in labels.items() if name.startswith(_KUEUE)},
            LOOP_LABEL: loop.metadata.name[:63].rstrip("-."),
            ROUND_LABEL: str(number),
        },
        "annotations": annotations,
    }
    # No two rounds share a seed, even between loops whose seeds are close.
    seed = (fields.get("seed", loop.spec.seed or 0) * (MOST_ROUNDS + 1) + number - 1) % 2**31
    spec = fields | {"suspend": loop.spec.suspend}
    if "demonstrations" not in fields:
        spec["seed"] = seed
    try:
        return kind.model_validate({"metadata": metadata, "spec": spec})
    except ValidationError as error:
        part = "dataset" if kind is CILDataset else "training"
        problem = _in_loop(part, describe(error.errors()[0]))
        raise CilError(Reason.INVALID_SETTINGS, f"{problem} (in round {number})") from None
