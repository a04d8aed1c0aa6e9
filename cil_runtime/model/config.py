"""Everything needed to build a network, apart from its weights."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from cil_runtime.api.base import Struct
from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.formats.recipes import CameraRecipe, ModelRecipe
from cil_runtime.formats.versions import added_in
from cil_runtime.spaces import ActionSpec, Observations, ObservationSchema
from cil_runtime.spaces.flat import MAX_DEVIATIONS

BLIND = 1e30
"""The scale of a column that never varied. Nothing was learned about it, so it is read as 0."""


class Moments(Struct):
    """The centre and the scale of each column."""

    mean: tuple[float, ...]
    scale: tuple[PositiveFloat, ...]

    def apply(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        centred = values - np.array(self.mean, np.float32)
        scale = np.array(self.scale, np.float32)
        # Dividing by BLIND would leave subnormal numbers, which slow a CPU down.
        centred /= np.where(scale == np.float32(BLIND), np.inf, scale)
        return np.minimum(np.maximum(centred, -MAX_DEVIATIONS, out=centred), MAX_DEVIATIONS)


def signed_log(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Known as symlog: about the score itself near zero, and its logarithm far from it."""
    return np.asarray(np.sign(scores) * np.log1p(np.abs(scores)))


class Normalisation(Struct):
    """What brings the inputs, and the critic's target, to about unit size."""

    features: Moments
    bodies: Moments
    score: Moments
    log_score: bool = added_in(2, False)
    """`score` holds the moments of the scores' signed logarithms."""

    def standardise(self, scores: NDArray[np.float64]) -> NDArray[np.float32]:
        """Scores as the critic's targets."""
        scores = signed_log(scores) if self.log_score else scores
        return ((scores - self.score.mean[0]) / self.score.scale[0]).astype(np.float32)

    def restore(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """The critic's outputs as scores."""
        if not self.log_score:
            return values * self.score.scale[0] + self.score.mean[0]
        # Bounded, so that a wild guess can't overflow.
        logs = (
            values.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS) * self.score.scale[0] + self.score.mean[0]
        )
        return np.asarray(np.sign(logs) * np.expm1(np.abs(logs)))

    def score_unit(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """What a difference of 1 in the critic's output amounts to, near each of these scores."""
        return np.asarray(self.score.scale[0] * (1 + self.log_score * np.abs(scores)))

    def apply(self, seen: Observations) -> Observations:
        bodies = seen.bodies
        if bodies.size:
            bodies = np.where(seen.mask[..., None], self.bodies.apply(bodies), 0)
        return Observations(self.features.apply(seen.features), bodies, seen.mask)


class Pretrained(Struct):
    """All but the weights of a pretrained model, so that a policy loads with no network."""

    config: str
    """Its `config.json`."""
    tokenizer: str | None = None
    """A text model's `tokenizer.json`, compressed with zlib, in base64."""
    pixel_mean: tuple[float, ...] | None = None
    pixel_deviation: tuple[float, ...] | None = None
    part: str | None = added_in(3)
    """The half that is used, of a model such as CLIP or T5. Unset, the whole."""


class Inputs(Struct):
    """What the actor is given."""

    cameras: tuple[CameraRecipe, ...] = ()
    features: tuple[str, ...] | None = None
    """The only ones that it sees. Unset, it sees all of them, and the bodies."""
    wordings: dict[str, tuple[str, ...]] | None = None
    """The sentences of each task, one of which it is given in the task's place."""
    text: Pretrained | None = None
    backbone: Pretrained | None = None

    def instruction(self, task: str, seed: int) -> str | None:
        """The sentence of the scene that has this seed."""
        return self.wordings[task][seed % len(self.wordings[task])] if self.wordings else None


class Base(Struct):
    """A policy that stays where it is stored, and whose actions the network only corrects."""

    location: Location
    digest: str


class ModelConfig(Struct):
    """A network's shape, the spaces that it works in and the tasks that it tells apart."""

    settings: ModelRecipe
    observation_schema: ObservationSchema
    action_spec: ActionSpec
    tasks: tuple[str, ...] = Field(min_length=1)
    normalisation: Normalisation
    discount: float | None = added_in(2)
    """That of the returns that the critic learned. Unset, it learned no whole returns."""
    inputs: Inputs | None = added_in(2)
    """Unset, the network reads the whole state and the task."""
    added_critic: bool = added_in(3, False)
    """The network has no `values`, so cil's own critic stands beside it."""
    base: Base | None = added_in(3)

    @property
    def cameras(self) -> tuple[CameraRecipe, ...]:
        return self.inputs.cameras if self.inputs else ()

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
