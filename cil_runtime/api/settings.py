"""The settings that decide what a dataset holds and what a run learns.

They make up the fingerprints, and can't be changed on a resource that exists.
"""

from typing import Annotated, Any, Literal

from pydantic import Field

from cil_runtime.api.base import Rule, Struct, matching

Seed = Annotated[int, Field(ge=0, le=2**31 - 1)]
TaskName = Annotated[str, Field(min_length=1, max_length=128)]
CameraName = Annotated[
    str, Field(max_length=64), *matching(r"^[^ ](.*[^ ])?$", "a name with no space at its ends")
]
Weight = Annotated[float, Field(ge=0, le=1000)]
Objective = Literal["counterfactual", "cloning"]


class SimulatorSettings(Struct):
    """Which simulator plays the scenes."""

    name: str = Field(min_length=1, max_length=253)
    """toy, metaworld, gymnasium, a plug-in's entry point, or an import path `module:Class`."""
    options: dict[str, Any] = {}
    """The simulator's own settings, which it checks."""


class CandidateMix(Struct):
    """The relative share of each type among a group's candidates, the first aside."""

    near_miss: Weight = 6.0
    """Mirrored pairs around the action of whoever drives the trunk."""
    wrong_choice: Weight = 0.0
    """Another kind of action, or another object."""
    random: Weight = 1.0
    """Uniform over all actions."""
    no_op: Weight = 0.0
    """Doing nothing."""
    policy: Weight = 0.0
    """The driving policy's own proposals. Above 0, it needs spec.policy."""
    spread: float = Field(default=0.5, gt=0, le=2)
    """The standard deviation of a near miss, on coordinates in [-1, 1]."""


class Camera(Struct):
    """A point of view from which pictures are stored."""

    name: CameraName
    """One of the simulator's cameras. Every simulator that can draw has `default`."""
    size: int = Field(default=96, ge=16, le=1024)
    """The pictures' width and height, in pixels."""


class DatasetSettings(Struct):
    """Everything in a dataset's spec that changes a scene, apart from the driving policy."""

    simulator: SimulatorSettings | None = None
    """Which simulator plays the scenes. Demonstrations and a source can do without one."""
    tasks: list[TaskName] | None = Field(default=None, min_length=1, max_length=256)
    """The simulator's task names. For metaworld, MT10 and MT50 expand. Required with a
    simulator."""
    max_frames_per_scene: int = Field(default=30, ge=1, le=2000)
    """The most decision points in a scene. 1 gives independent states."""
    k: int = Field(default=8, ge=1, le=256)
    """Candidate actions tried from each snapshot, the oracle included. 1 gives a labelled trunk
    with no branches and no continuation."""
    seed: Seed = 0
    """Decides the scenes and the candidates."""
    trunk_noise: float = Field(default=0.15, ge=0, le=2)
    """The standard deviation of the noise on the trunk's actions. Unused without an expert."""
    continuation: int = Field(default=4, ge=0, le=200)
    """Further decisions played after a candidate, whose rewards add to its score."""
    candidates: CandidateMix = CandidateMix()
    """The relative share of each type of candidate."""
    discount: float | None = Field(default=None, gt=0, lt=1)
    """Makes a score a whole return: discounted by this for each decision, and ended by the critic
    of spec.policy. Unset, a score is the plain sum of the branch's rewards."""
    trunk: Literal["best", "policy"] | None = None
    """What the trunk follows where a policy drives and there is no expert: each group's best
    candidate, or the policy's own action. Unset, the best."""
    cameras: list[Camera] | None = Field(default=None, min_length=1, max_length=8)
    """Store pictures of each frame, and of some of its outcomes, from these cameras."""
    outcome_pictures: int | None = Field(default=None, ge=0, le=256)
    """How many of each group's outcomes are pictured. Unset, up to 3 if an expert labels them."""


class AlgorithmSettings(Struct):
    """The learning rule."""

    name: str = Field(min_length=1, max_length=253)
    """counterfactual, cloning, an entry point of the group cil.algorithms, or `module:Class`."""
    options: dict[str, Any] = {}
    """The algorithm's own settings, which it checks."""


class SamplerSettings(Struct):
    """How frames are dealt into steps."""

    lanes: int | None = Field(default=None, ge=1, le=4096)
    """Scenes played side by side, over all ranks together. Unset, 8, or on a GPU up to 512."""
    window: int = Field(default=4, ge=1, le=2000)
    """Frames of each lane in one step, and so the reach of back-propagation through time."""
    balance_objectives: bool = False
    """Give the actor, the critic and branch cloning equally many frames of each scene."""


class SelectionSettings(Struct):
    """Which rows of each group reach the loss."""

    enabled: bool = True
    """Keep only the oracle and the most informative rows of each sign."""
    positive: int | None = Field(default=None, ge=0, le=255)
    """Rows kept with a positive advantage. Unset, it follows from k."""
    negative: int | None = Field(default=None, ge=0, le=255)
    """Rows kept with a negative advantage. Unset, it follows from k."""


class InputSettings(Struct):
    """What the actor is given. The critic always reads the whole state."""

    cameras: list[CameraName] = Field(default=[], max_length=8)
    """Cameras that all the datasets have."""
    features: Literal["all", "proprioception", "none"] = "all"
    """The whole state, only the features that the simulator calls proprioception, or none."""
    instruction: bool = False
    """Give the scene's sentence in place of the task's name."""

    rules = (
        Rule(
            "each of cameras must have another name",
            cel="self.cameras.all(a, self.cameras.exists_one(b, a == b))",
            holds=lambda self: len(set(self.cameras)) == len(self.cameras),
        ),
        Rule(
            "features: none needs cameras",
            cel="self.features != 'none' || size(self.cameras) > 0",
            holds=lambda self: self.features != "none" or bool(self.cameras),
        ),
    )


class EncoderSettings(Struct):
    """The encoder in front of a built-in network."""

    name: str = Field(min_length=1, max_length=253)
    """camera, an entry point of the group cil.encoders, or an import path `module:Class`."""
    options: dict[str, Any] = {}
    """The encoder's own settings."""


class ModelSettings(Struct):
    """The network, or the shape of gru."""

    hidden: int = Field(default=96, ge=4, le=8192)
    """The width of the encoders and the GRU."""
    layers: int = Field(default=1, ge=1, le=8)
    """GRU layers."""
    beta: Literal["meanConcentration", "alphaBeta"] = "meanConcentration"
    """How the Beta distribution of each coordinate is parameterised."""
    quantiles: int = Field(default=0, ge=0, le=255)
    """An odd number of value quantiles, or 0 for none."""
    conditioned_critic: bool = False
    """Shift the critic by the trunk's noise, through a learned slope."""
    encoder: EncoderSettings | None = None
    """In front of gru or mlp. With spec.inputs, camera if unset."""
    name: str | None = Field(default=None, min_length=1, max_length=253)
    """mlp, gru, an entry point of the group cil.networks, or an import path. Unset, mlp; but
    gru if the data needs memory or has a set of bodies, or if a field above shapes it."""
    options: dict[str, Any] | None = None
    """The named network's own settings."""

    rules = (
        Rule(
            "quantiles must be odd, or 0",
            cel="self.quantiles == 0 || self.quantiles % 2 == 1",
            holds=lambda self: self.quantiles == 0 or self.quantiles % 2 == 1,
        ),
        Rule(
            "options needs name",
            cel="has(self.name) || !has(self.options)",
            holds=lambda self: self.name is not None or self.options is None,
        ),
        Rule(
            "a network given by name takes only options, and mlp an encoder; the other fields "
            "shape the default one",
            cel="!has(self.name) || ((!has(self.encoder) || self.name == 'mlp') "
            "&& self.hidden == 96 && self.layers == 1 "
            "&& self.beta == 'meanConcentration' && self.quantiles == 0 "
            "&& !self.conditionedCritic)",
            holds=lambda self: (
                self.name is None
                or self.model_dump(exclude_defaults=True).keys()
                <= {"name", "options", *["encoder"] * (self.name == "mlp")}
            ),
        ),
    )


class ValidationSettings(Struct):
    """How a checkpoint is chosen, without touching the scenes that are reported."""

    fraction: float = Field(default=0.1, ge=0, le=0.5)
    """The share of each task's stored scenes that is kept out of training."""
    checks: int = Field(default=4, ge=1, le=100)
    """How many checkpoints are validated, evenly spaced and ending with the last."""
    episodes_per_task: int = Field(default=10, ge=0, le=100_000)
    """Validation scenes played in each check, at most evaluation's. With 0, the loss decides."""


class EvaluationSettings(Struct):
    """The closed-loop test on held-out scenes."""

    episodes_per_task: int = Field(default=50, ge=0, le=100_000)
    """Held-out scenes played for each task. 0 skips the evaluation."""
    max_steps: int | None = Field(default=None, ge=1, le=100_000)
    """Simulator steps allowed in an episode. Unset, the simulator's own limit."""
    seed: Seed = 0
    """Decides the held-out scenes. Runs that share it are compared on the same ones."""
    success_at_end: bool | None = None
    """Play every episode to its end, and count a success only if it holds there. Unset, the first
    success ends an episode."""


class TrainingSettings(Struct):
    """Everything in a run's spec that changes its result, apart from the inputs it pins."""

    objective: Objective = "counterfactual"
    """counterfactual learns from the scores; cloning is the baseline, which never reads them."""
    algorithm: AlgorithmSettings | None = None
    """The learning rule, with options or of your own. Unset, the one that objective names."""
    epochs: int = Field(default=20, ge=1, le=100_000)
    """Passes over the training scenes."""
    steps: int | None = Field(default=None, ge=1, le=1_000_000_000)
    """Optimiser steps to take, however many passes that makes. It takes the place of epochs."""
    seed: Seed = 0
    """Decides the initial weights and the order of the data."""
    learning_rate: float = Field(default=3e-3, gt=0, le=10)
    """The peak learning rate, which decays along a cosine."""
    weight_decay: float = Field(default=0.01, ge=0, le=10)
    """The weight decay, apart from the gradient as in AdamW."""
    max_gradient_norm: float = Field(default=1.0, gt=0, le=1e6)
    """Gradients are scaled down to this norm."""
    gradient_accumulation: int | None = Field(default=None, ge=1, le=4096)
    """Windows whose gradients are added up for one step. Unset, 1."""
    precision: Literal["float32", "bfloat16"] | None = None
    """What the forward pass of training computes in. Weights stay float32. Unset, float32."""
    critic_at_outcomes: bool | None = None
    """In a search, the critic also learns the return after every candidate. It helps where an
    episode can end in failure. Unset, it learns along the trunk only."""
    log_critic: bool | None = None
    """The critic learns the logarithm of a score, so its errors are in proportion. It helps where
    returns differ by orders of magnitude, as between solved and unsolved tasks. Unset, false."""
    inputs: InputSettings | None = None
    """What the actor is given. Unset, the whole state and the task's name."""
    sampler: SamplerSettings = SamplerSettings()
    """How frames are dealt into steps."""
    selection: SelectionSettings = SelectionSettings()
    """Which rows of each group reach the loss."""
    model: ModelSettings = ModelSettings()
    """The network, or the shape of gru."""
    validation: ValidationSettings = ValidationSettings()
    """How a checkpoint is chosen."""
    evaluation: EvaluationSettings = EvaluationSettings()
    """The closed-loop test on held-out scenes."""

    rules = (
        Rule(
            "objective: cloning and algorithm name different rules; leave objective out",
            cel="self.objective != 'cloning' || !has(self.algorithm) "
            "|| self.algorithm.name == 'cloning'",
            holds=lambda self: (
                self.objective != "cloning"
                or not self.algorithm
                or self.algorithm.name == "cloning"
            ),
        ),
    )
