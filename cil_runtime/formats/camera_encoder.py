"""The options of the built-in encoder `camera`. Checking them imports no torch."""

from pydantic import Field, PositiveInt

from cil_runtime.api.base import Struct
from cil_runtime.api.options import parse_options
from cil_runtime.formats.recipes import ModelRecipe

NAME = "camera"


class CameraOptions(Struct):
    """`spec.model.encoder.options` for camera."""

    width: int = Field(default=128, ge=4, le=8192)
    """Of the encoder's output."""
    channels: tuple[PositiveInt, ...] = Field(default=(24, 32, 48), min_length=2, max_length=8)
    """Of each layer. The first reads patches of 4 pixels, and each later one halves the width."""
    shift: float = Field(default=0, ge=0, le=0.5)
    """In training, each picture is moved by up to this share of its width."""
    colour: float = Field(default=0.05, ge=0, le=1)
    """In training, each picture's red, green and blue are scaled by up to this share."""
    backbone: str | None = Field(default=None, min_length=1)
    """A pretrained image model in place of the convolutions: a Hugging Face name, or a folder."""
    frozen: bool = True
    """Whether the backbone's weights stay as they are."""
    text: str = Field(default="sentence-transformers/all-MiniLM-L6-v2", min_length=1)
    """The pretrained model that reads instructions, named in the same way. It is never trained."""


def camera_options(settings: ModelRecipe) -> CameraOptions | None:
    """None where the user's own encoder or network takes the built-in encoder's place."""
    if not settings.is_built_in or (settings.encoder and settings.encoder.name != NAME):
        return None
    given = settings.encoder.options if settings.encoder else {}
    return parse_options(CameraOptions, given, of="model.encoder")
