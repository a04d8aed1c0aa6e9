"""The settings that made a dataset or a run, as they are stored and fingerprinted.

Each field is explained on the spec's field of the same name, in `api.settings`.
"""

from typing import Any, Literal

from pydantic import PositiveInt

from cil_runtime.formats.versions import Stored, added_in


class SimulatorRecipe(Stored):
    name: str
    options: dict[str, Any] = {}


class CandidatesRecipe(Stored):
    near_miss: float = 6.0
    wrong_choice: float = 0.0
    random: float = 1.0
    no_op: float = 0.0
    policy: float = 0.0
    spread: float = 0.5


class CameraRecipe(Stored):
    name: str
    size: PositiveInt = 96


class RangeRecipe(Stored):
    low: list[float]
    high: list[float]


class DemonstrationsRecipe(Stored):
    """How a recording was read, with all that was worked out."""

    observation_keys: list[str]
    action_key: str
    frames_per_decision: PositiveInt
    action_range: RangeRecipe | None = None
    clip_actions: bool = False


class DatasetRecipe(Stored):
    """Everything in a dataset's spec that changes a scene, apart from the driving policy."""

    simulator: SimulatorRecipe
    tasks: list[str]
    max_frames_per_scene: PositiveInt = 30
    k: PositiveInt = 8
    seed: int = 0
    trunk_noise: float = 0.15
    continuation: int = 4
    candidates: CandidatesRecipe = CandidatesRecipe()
    discount: float | None = added_in(2)
    trunk: Literal["best", "policy"] = added_in(2, "best")
    cameras: list[CameraRecipe] | None = added_in(2)
    outcome_pictures: int | None = added_in(2)
    demonstrations: DemonstrationsRecipe | None = added_in(2)
    online: bool = added_in(3, False)
    """The scenes are stretches of an online loop's lanes, scored by its critic of that moment."""
    starts: str | None = added_in(3)
    """The digest of the demonstrations at whose frames the scenes start."""


class AlgorithmRecipe(Stored):
    name: str
    options: dict[str, Any] = {}


class SamplerRecipe(Stored):
    lanes: PositiveInt = 8
    window: PositiveInt = 4
    balance_objectives: bool = False


class SelectionRecipe(Stored):
    enabled: bool = True
    positive: int | None = None
    negative: int | None = None


class InputsRecipe(Stored):
    cameras: tuple[str, ...] = ()
    features: Literal["all", "proprioception", "none"] = "all"
    instruction: bool = False


class EncoderRecipe(Stored):
    name: str
    options: dict[str, Any] = {}


class ModelRecipe(Stored):
    hidden: PositiveInt = 96
    layers: PositiveInt = 1
    beta: Literal["meanConcentration", "alphaBeta"] = "meanConcentration"
    quantiles: int = 0
    conditioned_critic: bool = False
    encoder: EncoderRecipe | None = added_in(2)
    name: str | None = added_in(2)
    options: dict[str, Any] | None = added_in(2)

    @property
    def is_built_in(self) -> bool:
        return self.name in {None, "gru", "mlp"}


class ValidationRecipe(Stored):
    fraction: float = 0.1
    checks: PositiveInt = 4
    episodes_per_task: int = 10


class EvaluationRecipe(Stored):
    episodes_per_task: int = 50
    max_steps: int | None = None
    seed: int = 0
    success_at_end: bool = added_in(2, False)


class TrainingRecipe(Stored):
    """Everything in a run's spec that changes its result, apart from the inputs it pins."""

    objective: Literal["counterfactual", "cloning"] = "counterfactual"
    epochs: PositiveInt = 20
    seed: int = 0
    learning_rate: float = 3e-3
    weight_decay: float = 0.01
    max_gradient_norm: float = 1.0
    sampler: SamplerRecipe = SamplerRecipe()
    selection: SelectionRecipe = SelectionRecipe()
    model: ModelRecipe = ModelRecipe()
    validation: ValidationRecipe = ValidationRecipe()
    evaluation: EvaluationRecipe = EvaluationRecipe()
    steps: PositiveInt | None = added_in(2)
    precision: Literal["float32", "bfloat16"] = added_in(2, "float32")
    gradient_accumulation: PositiveInt = added_in(2, 1)
    critic_at_outcomes: bool = added_in(2, False)
    log_critic: bool = added_in(2, False)
    inputs: InputsRecipe = added_in(2, InputsRecipe())
    algorithm: AlgorithmRecipe | None = added_in(3)
