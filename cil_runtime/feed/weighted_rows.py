"""The rows that cil would train on, as a torch Dataset for a trainer of your own."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from cil_runtime.api.settings import TrainingSettings
from cil_runtime.datasets import Scene
from cil_runtime.feed.normalisation import fit_normalisation
from cil_runtime.feed.rows import Excerpt, Imitated, rows_of
from cil_runtime.formats.recipes import TrainingRecipe
from cil_runtime.spaces import Observations


class WeightedRows(torch.utils.data.Dataset[dict[str, Tensor]]):
    """One item for each action to imitate: a frame's candidate, or the expert at an outcome.

    An item has `features`, `bodies`, `mask` and `task`; the action's `kind`, `duration` and
    `coordinates`; and its `weight`. Observations are as stored, and all are held in memory.
    """

    def __init__(
        self,
        scenes: Iterable[Scene],
        objective: Literal["counterfactual", "cloning"] = "counterfactual",
        selection: Mapping[str, Any] | None = None,
    ) -> None:
        """`objective` and `selection` are as in a run's spec."""
        settings = {"objective": objective, "selection": selection or {}}
        recipe = TrainingRecipe.of(TrainingSettings.model_validate(settings))
        if not (scenes := list(scenes)):
            raise ValueError("WeightedRows needs at least one scene")
        self.tasks = tuple(sorted({scene.task for scene in scenes}))
        """What `task` is an index into."""
        self.normalisation = fit_normalisation(scenes)
        """The `mean` and `scale` of the `features` and the `bodies`."""
        seen, tasks, targets, first = [], [], [], 0
        for scene in scenes:
            frames = np.arange(scene.frames)
            rows = rows_of([Excerpt(scene, frames)], frames, recipe, self.normalisation)
            labelled = rows.labels.weight > 0
            both = Imitated.join([rows.candidates, rows.labels[labelled]])
            outcomes = scene.frames + np.arange(labelled.sum())
            both.frame[:] = first + np.concatenate([rows.candidates.frame, outcomes])
            targets.append(both)
            seen += [scene.observation, rows.outcomes[labelled]]
            tasks += [self.tasks.index(scene.task)] * (scene.frames + len(outcomes))
            first = len(tasks)
        self._seen = vars(Observations.join(seen)) | {"task": np.array(tasks)}
        self._targets = dict(vars(Imitated.join(targets)))
        self._row = self._targets.pop("frame")

    def __len__(self) -> int:
        return len(self._row)

    def __getitem__(self, index: Any) -> dict[str, Tensor]:
        """A list of indices, or a slice, gives a whole batch at once."""
        seen = {name: column[self._row[index]] for name, column in self._seen.items()}
        targets = {name: column[index] for name, column in self._targets.items()}
        return {name: torch.tensor(values) for name, values in (seen | targets).items()}
