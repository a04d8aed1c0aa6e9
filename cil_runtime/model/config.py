"""Everything needed to build a network, apart from its weights."""

from pydantic import Field, PositiveFloat

from cil_runtime.api.base import Struct
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.formats.recipes import ModelRecipe
from cil_runtime.spaces import ActionSpec, ObservationSchema


class Moments(Struct):
    """The centre and the scale of each column."""

    mean: tuple[float, ...]
    scale: tuple[PositiveFloat, ...]


class Normalisation(Struct):
    """What brings the inputs, and the critic's target, to about unit size."""

    features: Moments
    bodies: Moments
    score: Moments


class ModelConfig(Struct):
    """A network's shape, the spaces that it works in and the tasks that it tells apart."""

    settings: ModelRecipe
    observation_schema: ObservationSchema
    action_spec: ActionSpec
    tasks: tuple[str, ...] = Field(min_length=1)
    normalisation: Normalisation

    def require_spaces(self, schema: ObservationSchema, action_spec: ActionSpec) -> None:
        """Refuse observations or actions that mean something else than they did in training."""
        for ours, theirs in ((self.observation_schema, schema), (self.action_spec, action_spec)):
            offered = theirs.to_json()
            for field, learned in ours.to_json().items():
                if learned != offered[field]:
                    raise CilError(
                        Reason.SCHEMA_MISMATCH,
                        f"the policy was trained with {field} {learned}, but here it is "
                        f"{offered[field]}; use the simulator and options that it was trained on",
                    )

    def task_index(self, task: str) -> int:
        if task not in self.tasks:
            raise CilError(
                Reason.SCHEMA_MISMATCH,
                f"the policy wasn't trained on the task {task!r}; it knows {', '.join(self.tasks)}",
            )
        return self.tasks.index(task)
