"""Turns `spec.inputs` into what a new run's policy is given, and refuses what can't be."""

from collections.abc import Mapping, Sequence

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.evaluation.scenes import start_simulators
from cil_runtime.formats.camera_encoder import NAME, camera_options
from cil_runtime.formats.provenance import PinnedDataset
from cil_runtime.formats.recipes import CameraRecipe, InputsRecipe, TrainingRecipe
from cil_runtime.model import Policy
from cil_runtime.model.config import Inputs
from cil_runtime.model.senses import pretrained
from cil_runtime.simulators.protocol import Simulator, instructions_of
from cil_runtime.simulators.registry import RECORDED


def resolve_inputs(
    recipe: TrainingRecipe,
    cameras: tuple[CameraRecipe, ...],
    datasets: Sequence[PinnedDataset],
    earlier: Policy | None,
) -> Inputs | None:
    """None for a network that reads the whole state, with no encoder but its own."""
    wanted, model = recipe.inputs, recipe.model
    if wanted == InputsRecipe() and not (
        model.encoder and (model.name or model.encoder.name == NAME)
    ):
        return None
    asks = wanted.instruction or wanted.features == "proprioception"
    tasks = [task for dataset in datasets for task in dataset.tasks]
    playable = [dataset for dataset in datasets if dataset.simulator.name != RECORDED]
    started = start_simulators(playable, only=tasks if asks else ())
    simulators = {task: started.get(task) for task in tasks}
    features: tuple[str, ...] | None = None if wanted.features == "all" else ()
    # With cameras, a simulator that names no proprioception has none.
    named = any(getattr(each, "proprioception", each is None) for each in simulators.values())
    if wanted.features == "proprioception" and (named or not cameras):
        features = _proprioception(simulators)
    inputs = Inputs(
        cameras=cameras,
        features=features,
        wordings=_wordings(simulators) if wanted.instruction else None,
    )
    if earlier and (before := earlier.config.inputs):
        return inputs.model_copy(update={"text": before.text, "backbone": before.backbone})
    described = {}
    if options := camera_options(model):
        if wanted.instruction:
            described["text"] = pretrained.describe_text_model(options.text)
        if options.backbone:
            if not cameras:
                raise _refusal("cameras: the encoder has a backbone, and no camera to give it")
            described["backbone"] = pretrained.describe_image_model(options.backbone)
    return inputs.model_copy(update=described)


def _proprioception(simulators: Mapping[str, Simulator | None]) -> tuple[str, ...]:
    """The features that every task's simulator calls proprioception."""
    visible: list[str] | None = None
    for task, simulator in simulators.items():
        declared = getattr(simulator, "proprioception", ())
        if not (simulator and declared):
            raise _refusal(
                f"features: the simulator of {task!r} doesn't say which features are its "
                "`proprioception`; declare them there, or choose all or none"
            )
        schema = simulator.schema
        for part in declared:
            if not schema.features_in([part]):
                raise _refusal(
                    f"features: the simulator's proprioception has {part!r}, but its features are "
                    f"{', '.join(schema.features)[:600]}"
                )
        own = schema.features_in(declared)
        visible = own if visible is None else [name for name in visible if name in own]
    return tuple(visible or ())


def _wordings(simulators: Mapping[str, Simulator | None]) -> dict[str, tuple[str, ...]]:
    wordings: dict[str, tuple[str, ...]] = {}
    for task, simulator in sorted(simulators.items()):
        # Recordings name a task by its sentence.
        own = (task,) if simulator is None else instructions_of(simulator, task)
        if isinstance(own, str) or not own or not all(isinstance(s, str) and s for s in own):
            raise _refusal(
                f"instruction: the simulator's instructions({task!r}) must give a list of "
                f"sentences, not {own!r}"
            )
        wordings[task] = tuple(own)
    return wordings


def _refusal(message: str) -> CilError:
    return CilError(Reason.INVALID_SETTINGS, f"spec.inputs.{message}")
