"""The page of a dataset: its totals, its distributions and some of its groups."""

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets import Dataset
from cil_runtime.visual.camera import take_pictures
from cil_runtime.visual.canvas import TYPE_COLOURS
from cil_runtime.visual.distributions import plot_distributions
from cil_runtime.visual.facts import describe_sample
from cil_runtime.visual.groups import picture_groups
from cil_runtime.visual.page import render_page
from cil_runtime.visual.sample import read_sample

# Six groups at the default k, and fewer of larger ones, since each outcome is drawn twice.
_OUTCOMES = 48
_GROUPS = 6


def dataset_page(dataset: Dataset, pictures: int | None = None) -> str:
    """The HTML of the report, showing up to `pictures` groups."""
    manifest = dataset.manifest
    recipe = manifest.identity.recipe
    if not manifest.shards:
        raise CilError(Reason.NOT_FOUND, f"the dataset at {dataset.store.uri} has no scenes yet")
    sample = read_sample(dataset)
    if recipe.demonstrations:
        pictures = 0
    elif pictures is None:
        pictures = min(max(_OUTCOMES // recipe.k, 1), _GROUPS)
    groups = picture_groups(dataset, sample, pictures) if pictures else ()
    return render_page(
        "dataset.html",
        uri=dataset.store.uri,
        manifest=manifest,
        recipe=recipe,
        settings=recipe.to_json(),
        facts=describe_sample(manifest, sample),
        colours=TYPE_COLOURS,
        plots=plot_distributions(manifest, sample),
        groups=take_pictures(recipe.simulator.name, groups),
    )
