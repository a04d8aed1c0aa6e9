"""The rows that cil would train on, as a torch Dataset for a trainer of your own."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from cil_runtime.api.settings import Objective, TrainingSettings
from cil_runtime.datasets import Scene
from cil_runtime.feed.groups import recipe_of
from cil_runtime.feed.lessons import Lesson, Lessons
from cil_runtime.feed.normalisation import fit_normalisation


class WeightedRows(torch.utils.data.Dataset[dict[str, Tensor]]):
    """One item for each action to imitate: a frame's candidate, or the expert at an outcome.

    An item has `features`, `bodies`, `mask` and `task`; the action's `kind`, `duration` and
    `coordinates`; and its `weight`. Observations are as stored, and all are held in memory.
    """

    def __init__(
        self,
        scenes: Iterable[Scene],
        objective: Objective = "counterfactual",
        selection: Mapping[str, Any] | None = None,
        algorithm: Mapping[str, Any] | None = None,
    ) -> None:
        """`objective`, `selection` and `algorithm` are as in a run's spec."""
        settings = {"objective": objective, "selection": selection or {}, "algorithm": algorithm}
        recipe = recipe_of(TrainingSettings.model_validate(settings))
        if not (scenes := list(scenes)):
            raise ValueError("WeightedRows needs at least one scene")
        self.tasks = tuple(sorted({scene.task for scene in scenes}))
        """What `task` is an index into."""
        self.normalisation = fit_normalisation(scenes, recipe)
        """The `mean` and `scale` of the `features` and the `bodies`."""
        lessons = map(Lessons(recipe, self.normalisation, self.tasks), scenes)
        self._table = Lesson.gather(list(lessons))
        self._frame, self._column = self._table.imitated.weight.nonzero()

    def __len__(self) -> int:
        return len(self._frame)

    def __getitem__(self, index: Any) -> dict[str, Tensor]:
        """A list of indices, or a slice, gives a whole batch at once."""
        table, frame = self._table, self._frame[index]
        target = table.imitated[frame, self._column[index]]
        item = vars(table.seen[frame, target.place]) | vars(target.action)
        item |= {"task": table.task[frame], "weight": target.weight}
        return {name: torch.tensor(values) for name, values in item.items()}
