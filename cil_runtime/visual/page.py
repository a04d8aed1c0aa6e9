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
from cil_runtime.visual.tables import cell, number, percent, tabulate

Pixels = NDArray[np.uint8]
_GUTTER = 8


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
    environment.filters.update(size=decimal, number=number, percent=percent, cell=cell)
    environment.globals.update(tabulate=tabulate, zip=zip, version=__version__)
    text = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
    return environment.get_template(template).render(settings=text, **values)


def data_uri(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def encode_picture(pixels: Pixels) -> str:
    return encode_animation([pixels], [0])


def side_by_side(films: Sequence[Sequence[Pixels]]) -> list[Pixels]:
    """One image keeps the films in step. The shorter one waits on its last frame."""
    gutter = np.full((len(films[0][0]), _GUTTER, 3), 255, np.uint8)
    return [
        np.hstack([part for film in films for part in (gutter, film[min(n, len(film) - 1)])][1:])
        for n in range(max(map(len, films)))
    ]


def encode_animation(frames: Sequence[Pixels], milliseconds: Sequence[int]) -> str:
    first, *rest = map(Image.fromarray, frames)
    file = io.BytesIO()
    first.save(file, "WEBP", save_all=True, append_images=rest, duration=milliseconds, quality=85)
    return data_uri("image/webp", file.getvalue())
