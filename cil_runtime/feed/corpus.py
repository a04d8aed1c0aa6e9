"""Numbers the scenes of a run's datasets and splits them, from the manifests alone."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets import Dataset, Scene
from cil_runtime.formats.fingerprints import differences
from cil_runtime.formats.recipes import CameraRecipe, SamplerRecipe, TrainingRecipe
from cil_runtime.sampling import plan_lanes
from cil_runtime.simulators.cameras import unknown_camera

# The order of play keeps this many consecutive scenes close together. It isn't the shard size,
# which would then change the weights although it doesn't change a dataset's digest.
_CHUNK_SCENES = 20

Fetched = tuple[bytes, bytes]
"""A shard's file, and that of its pictures."""


class Corpus:
    """Scenes are numbered by dataset, task and index, so numbers depend only on content."""

    def __init__(
        self, datasets: Sequence[Dataset], validation_fraction: float, cameras: Sequence[str] = ()
    ) -> None:
        """Scenes come with the pictures of `cameras`."""
        _require_same_spaces(datasets)
        self.cameras = _shared_cameras(datasets, cameras)
        identity = datasets[0].manifest.identity
        self.schema, self.action_spec = identity.observation_schema, identity.action_spec
        recipes = [dataset.manifest.identity.recipe for dataset in datasets]
        played = [recipe for recipe in recipes if not recipe.demonstrations]
        self.recorded = not played
        self.discount = next((each.discount for each in reversed(played) if each.discount), None)
        """That of the last dataset with one. The critic learns only from those that share it."""
        schema = self.schema
        numbers = len(schema.features) + schema.max_bodies * len(schema.body_features)
        numbers += self.action_spec.max_coordinates
        self.frame_bytes = 4 * max(numbers, 1) * (1 + max(recipe.k for recipe in recipes))
        """Roughly, a frame with its group."""
        pixels = sum(camera.size**2 for camera in self.cameras)
        views = (r.k if r.outcome_pictures is None else 1 + r.outcome_pictures for r in recipes)
        self.frame_bytes += 3 * pixels * max(views)
        self._shards = [
            (source, dataset, shard)
            for source, dataset in enumerate(datasets)
            for shard in dataset.manifest.shards
        ]
        self.tasks = tuple(sorted({shard.task for _, _, shard in self._shards}))

        shards = [shard for _, _, shard in self._shards]
        sizes = [len(shard.indices) for shard in shards]
        source = np.repeat([source for source, _, _ in self._shards], sizes)
        task = np.repeat([self.tasks.index(shard.task) for shard in shards], sizes)
        index = np.concatenate([shard.indices for shard in shards])
        order = np.lexsort((index, task, source))
        self._numbers = np.split(np.argsort(order), np.cumsum(sizes)[:-1])

        self.frames = np.concatenate([shard.frames for shard in shards])[order]
        self.shard_of = np.repeat(np.arange(len(shards)), sizes)[order]
        place = np.stack([source, task, index // _CHUNK_SCENES])[:, order]
        self.chunk_of = np.concatenate([[0], np.diff(place).any(axis=0).cumsum()])
        # By index, so that a placement which two datasets share is held back from both.
        share = Fraction(validation_fraction).limit_denominator(1_000_000)
        scaled = index[order] * share.numerator % share.denominator
        self.held_back = scaled + share.numerator >= share.denominator

    def windows_in(self, included: NDArray[np.bool_], sampler: SamplerRecipe) -> int:
        """The windows that one pass over some of the scenes takes, in any epoch."""
        return math.ceil(plan_lanes(self.frames * included, sampler.lanes).length / sampler.window)

    def steps_per_epoch(self, recipe: TrainingRecipe) -> int:
        windows = self.windows_in(~self.held_back, recipe.sampler)
        return math.ceil(windows / recipe.gradient_accumulation)

    def fetch(self, shard_number: int) -> Fetched:
        _, dataset, shard = self._shards[shard_number]
        pictures = dataset.fetch_shard(shard, pictures=True) if self.cameras else b""
        return dataset.fetch_shard(shard), pictures

    def decode(self, shard_number: int, fetched: Fetched) -> dict[int, Scene]:
        """A shard's scenes by number, without their snapshots."""
        names = [camera.name for camera in self.cameras]
        scenes = self._shards[shard_number][1].decode_shard(*fetched, names, states=False)
        return dict(zip(self._numbers[shard_number].tolist(), scenes, strict=True))

    def first_scene(self) -> Scene:
        return self.decode(self.shard_of[0], self.fetch(self.shard_of[0]))[0]


def _shared_cameras(datasets: Sequence[Dataset], names: Sequence[str]) -> tuple[CameraRecipe, ...]:
    """The named cameras, which every dataset must have at one size."""
    found: dict[str, CameraRecipe] = {}
    for number, dataset in enumerate(datasets if names else ()):
        own = {camera.name: camera for camera in dataset.manifest.identity.recipe.cameras or ()}
        if not own:
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"spec.inputs.cameras: spec.datasets[{number}] has no pictures; make a dataset "
                "that has it as its source, and cameras",
            )
        for name in names:
            if name not in own:
                raise unknown_camera(f"spec.inputs.cameras, in spec.datasets[{number}]", name, own)
            if found.setdefault(name, own[name]) != own[name]:
                raise CilError(
                    Reason.SCHEMA_MISMATCH,
                    f"the camera {name!r} has size {found[name].size} in spec.datasets[0] and "
                    f"{own[name].size} in spec.datasets[{number}]; it must be the same in all",
                )
    return tuple(found.values())


def _require_same_spaces(datasets: Sequence[Dataset]) -> None:
    first = datasets[0].manifest.identity
    for number, dataset in enumerate(datasets):
        other = dataset.manifest.identity
        if changes := [
            *differences(first.observation_schema, other.observation_schema),
            *differences(first.action_spec, other.action_spec),
        ]:
            raise CilError(
                Reason.SCHEMA_MISMATCH,
                f"spec.datasets[{number}] has other observations or actions than "
                f"spec.datasets[0], where {changes[0]}; one policy needs the same in all",
            )
