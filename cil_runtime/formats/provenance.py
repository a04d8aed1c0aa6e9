"""Where a policy came from, which is also all that it takes to play and evaluate it again."""

from cil_runtime.api.base import Struct
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.formats.recipes import EvaluationRecipe, SimulatorRecipe


class PinnedDataset(Struct):
    """A dataset as it stood when a run first started. `uri` is only a note of where."""

    uri: str
    version: int
    content_digest: str
    scenes: int
    simulator: SimulatorRecipe
    simulator_version: str
    tasks: tuple[str, ...]


class Provenance(Struct):
    """Empty for a policy that no run made."""

    datasets: tuple[PinnedDataset, ...] = ()
    evaluation: EvaluationRecipe = EvaluationRecipe()
    step: int | None = None
    cil_version: str | None = None

    def dataset_of(self, task: str) -> PinnedDataset:
        """The first dataset that has the task. Its simulator is the task's."""
        for dataset in self.datasets:
            if task in dataset.tasks:
                return dataset
        raise CilError(Reason.INVALID_SETTINGS, f"the policy names no simulator for {task!r}")
