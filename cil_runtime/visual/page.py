"""Fills a template into one self-contained page, on which every value is text."""

import base64
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np
import yaml
from numpy.typing import NDArray
from PIL import Image
from rich.filesize import decimal

from cil_runtime import __version__

Pixels = NDArray[np.uint8]


class Plot(NamedTuple):
    """A figure, and a sentence on how to read it."""

    title: str
    caption: str
    source: str


def render_page(template: str, settings: dict[str, Any], **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(count="{:,}".format, size=decimal, number=_number, percent=_percent)
    text = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
    return environment.get_template(template).render(version=__version__, settings=text, **values)


def data_uri(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def encode_picture(pixels: Pixels) -> str:
    return encode_animation([pixels], [0])


def encode_animation(frames: Sequence[Pixels], milliseconds: Sequence[int]) -> str:
    first, *rest = map(Image.fromarray, frames)
    file = io.BytesIO()
    first.save(file, "WEBP", save_all=True, append_images=rest, duration=milliseconds, quality=85)
    return data_uri("image/webp", file.getvalue())


def _number(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.4g}"


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}".replace(".0%", "%")
