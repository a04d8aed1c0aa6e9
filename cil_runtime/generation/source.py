"""Takes scenes from `spec.source` in place of playing them, so that only pictures are new."""

from typing import Any

import numpy as np

from cil_runtime.api.dataset import DatasetSpec
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.branching.player import naming_scenes
from cil_runtime.branching.start import check_first_scene, start_simulator
from cil_runtime.datasets import Dataset, Scene, Shard
from cil_runtime.formats.fingerprints import differences
from cil_runtime.formats.recipes import DatasetRecipe, SimulatorRecipe
from cil_runtime.generation.plan import Coverage
from cil_runtime.simulators.randomization import LOOKS

_PICTURE_FIELDS = ("cameras", "outcome_pictures")


def filled_from(spec: DatasetSpec, source: Dataset) -> DatasetSpec:
    """The spec, with the source's value in each field that is at its default."""
    manifest, stored = source.manifest, source.manifest.identity.recipe
    if (latest := source.parts[-1]) is not source:
        raise _refusal(f"{source.store.uri} is a loop; name one round, such as {latest.store.uri}")
    if stored.demonstrations or stored.starts:
        made = f"{source.store.uri} was made from demonstrations"
        raise _refusal(f"{made}; make it again from them, with cameras")
    if (spec.scenes_per_task or 0) > manifest.scenes_per_task:
        raise _refusal(f"it has {manifest.scenes_per_task} scenes a task, fewer than scenesPerTask")
    if (spec.outcome_pictures or 0) > stored.k:
        raise _refusal(f"its k is {stored.k}, which outcomePictures must not exceed")
    given = spec.model_dump(exclude_defaults=True, by_alias=False)
    inherited = {name: value for name, value in stored if name not in (*given, *_PICTURE_FIELDS)}
    scenes = spec.scenes_per_task or manifest.scenes_per_task
    fields = stored.model_dump(include=set(inherited), by_alias=False) | given
    # Unlike its scenes, the source's driving policy isn't needed again.
    fields["policy"] = {"uri": manifest.policy_uri} if manifest.policy_uri else None
    return DatasetSpec.model_validate(fields | {"scenes_per_task": scenes, "source": None})


def require_same_scenes(recipe: DatasetRecipe, source: Dataset) -> None:
    def of_scenes(each: DatasetRecipe) -> DatasetRecipe:
        plain = {"simulator": _without_looks(each.simulator), **dict.fromkeys(_PICTURE_FIELDS)}
        return each.model_copy(update=plain)

    if changed := differences(of_scenes(source.manifest.identity.recipe), of_scenes(recipe)):
        raise _refusal(f"{'; '.join(changed)}. Leave out all but what concerns pictures")


def _without_looks(simulator: SimulatorRecipe) -> SimulatorRecipe:
    options: dict[str, Any] = dict(simulator.options)
    if isinstance(randomize := options.get("randomize"), dict):
        options["randomize"] = {k: v for k, v in randomize.items() if k not in LOOKS}
        if not options["randomize"]:
            del options["randomize"]
    return simulator.model_copy(update={"options": options})


def _refusal(message: str) -> CilError:
    return CilError(Reason.INVALID_SETTINGS, f"spec.source: {message}")


class StoredScenes:
    """Reads scenes from the source where a player would simulate them. Its simulator only draws."""

    def __init__(self, source: Dataset, recipe: DatasetRecipe) -> None:
        self._source, self._coverage = source, Coverage(source.manifest.shards)
        self.simulator = start_simulator(recipe)
        self.identity = source.manifest.identity.model_copy(update={"recipe": recipe})
        if self.simulator.version != self.identity.simulator_version:
            raise CilError(
                Reason.NOT_REPRODUCIBLE,
                f"spec.source was made on simulator version {self.identity.simulator_version}, "
                f"whose snapshots version {self.simulator.version} may not restore",
            )
        check_first_scene(self.simulator, recipe, driven=True)
        self._held: tuple[Shard, list[Scene]] | None = None

    def play_many(self, task: str, indices: range) -> list[Scene]:
        scenes = []
        for shard in self._coverage.overlapping(task, indices):
            if self._held is None or self._held[0] is not shard:
                self._held = shard, self._source.read_shard(shard)
            scenes += [self._checked(scene) for scene in self._held[1] if scene.index in indices]
        return scenes

    def platform_of(self, shard: Shard) -> str:
        """Where a new shard's scenes were simulated."""
        return self._coverage.overlapping(shard.task, shard.indices)[0].platform

    def _checked(self, scene: Scene) -> Scene:
        with naming_scenes(scene.task, [scene.index]):
            start, stored = self.simulator.reset(scene.task, scene.seed), scene.observation.one(0)
        for ours, theirs in ((start.features, stored.features), (start.bodies, stored.bodies)):
            if ours.size != theirs.size or not np.allclose(
                ours.ravel(), theirs.ravel(), 1e-3, 1e-3
            ):
                raise CilError(
                    Reason.NOT_REPRODUCIBLE,
                    f"the simulator has changed since spec.source was made: scene {scene.index} of "
                    f"{scene.task!r} now starts differently, so its pictures would be wrong",
                )
        return scene
