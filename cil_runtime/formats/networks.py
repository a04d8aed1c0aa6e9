"""The options of the built-in networks. Checking them imports no torch."""

from pydantic import Field

from cil_runtime.api.base import Struct
from cil_runtime.api.options import parse_options
from cil_runtime.api.resources import CILLoop, CILTrainingRun
from cil_runtime.formats.camera_encoder import camera_options
from cil_runtime.formats.recipes import ModelRecipe


class MLPOptions(Struct):
    """`spec.model.options` for mlp."""

    hidden: int = Field(default=128, ge=4, le=8192)
    """The width of each layer."""
    layers: int = Field(default=2, ge=1, le=16)
    """Hidden layers of the actor, and of the critic."""
    layer_norm: bool = False
    """Normalise the first layer's output, which keeps learning stable as the data changes."""
    noise: float = Field(default=0, ge=0, le=1)
    """In training, noise of this many deviations is added to each of the actor's features."""
    median: bool = False
    """Fit the median of the coordinates wanted, by absolute error, and not their mean."""


def check_built_in_options(resource: Struct) -> None:
    """Refuse a wrong option of mlp, gru or camera. A plug-in's are known only to its code."""
    if isinstance(resource, CILTrainingRun):
        model = ModelRecipe.of(resource.spec.model)
    elif isinstance(resource, CILLoop):
        given = resource.spec.training.get("model", {})
        encoder = given.get("encoder", {})
        model = ModelRecipe(
            name=given.get("name"),
            options=given.get("options"),
            encoder=encoder if "name" in encoder else None,
        )
    else:
        return
    camera_options(model)
    if model.name == "mlp":
        parse_options(MLPOptions, model.options or {}, of="model")
    elif model.name == "gru":
        parse_options(ModelRecipe, model.options or {}, of="model")
