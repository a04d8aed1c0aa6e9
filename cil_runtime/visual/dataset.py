"""The page of a dataset: its totals, its distributions and some of its groups."""

from functools import partial
from typing import NamedTuple

import numpy as np
import yaml

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets import Dataset, DatasetManifest
from cil_runtime.visual.camera import Pictures, take_pictures
from cil_runtime.visual.canvas import TYPE_COLOURS
from cil_runtime.visual.distributions import plot_distributions
from cil_runtime.visual.groups import Group, picture_groups
from cil_runtime.visual.page import render_page
from cil_runtime.visual.sample import Sample, Summary, read_sample, shards_by_task

# Six groups at the default k, and fewer of larger ones, since each outcome is drawn twice.
_OUTCOMES = 48
_GROUPS = 6


class _TaskRow(NamedTuple):
    name: str
    scenes: int
    groups: int
    summary: Summary
    tied: float
    oracle_beaten: float


def dataset_page(dataset: Dataset, pictures: int | None = None) -> str:
    """The HTML of the report, showing up to `pictures` groups."""
    manifest = dataset.manifest
    recipe = manifest.identity.recipe
    if not manifest.shards:
        raise CilError(Reason.NOT_FOUND, f"the dataset at {dataset.store.uri} has no scenes yet")
    sample = read_sample(dataset)
    if pictures is None:
        pictures = min(max(_OUTCOMES // recipe.k, 1), _GROUPS)
    groups: Pictures[Group] = Pictures()
    if pictures and not recipe.demonstrations:
        take = partial(picture_groups, dataset, sample, pictures)
        groups = take_pictures(recipe.simulator, recipe.tasks, take)
    return render_page(
        "dataset.html",
        uri=dataset.store.uri,
        manifest=manifest,
        recipe=recipe,
        settings=yaml.safe_dump(recipe.to_json(), sort_keys=False, allow_unicode=True),
        platforms=sorted({shard.platform for shard in manifest.shards}),
        sample=sample,
        types={name: sample.summarise(chosen) for name, chosen in sample.types().items()},
        colours=TYPE_COLOURS,
        tasks=_task_rows(manifest, sample),
        plots=plot_distributions(manifest, sample),
        groups=groups,
    )


def _task_rows(manifest: DatasetManifest, sample: Sample) -> list[_TaskRow]:
    rows = []
    for task, positions in shards_by_task(manifest).items():
        shards, own = [manifest.shards[p] for p in positions], sample.of_shards(positions)
        rows.append(
            _TaskRow(
                name=task,
                scenes=sum(len(shard.frames) for shard in shards),
                groups=sum(sum(shard.frames) for shard in shards),
                summary=own.summarise(np.ones_like(own.oracle_GK)),
                tied=own.tied,
                oracle_beaten=own.oracle_beaten,
            )
        )
    return rows
