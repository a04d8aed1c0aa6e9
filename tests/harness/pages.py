"""Reads a report as a browser's parser would."""

import base64
import io
from html.parser import HTMLParser

import numpy as np
from PIL import Image, ImageSequence

HOSTILE = """<script>alert(1)</script>"'><img src=x> $x^{$ {{ 7*7 }} &amp; 押す"""
_EXPECTED_TAGS = {
    *[
        "html",
        "head",
        "meta",
        "link",
        "title",
        "style",
        "body",
        "header",
        "main",
        "footer",
        "section",
        "article",
        "div",
        "span",
        "p",
    ],
    *[
        "h1",
        "h2",
        "h3",
        "b",
        "i",
        "br",
        "small",
        "code",
        "pre",
        "dl",
        "dt",
        "dd",
        "details",
        "summary",
        "label",
        "input",
    ],
    *["figure", "figcaption", "img", "table", "tr", "th", "td"],
}


class Page(HTMLParser):
    """`text`, the `images`' sources, and the `rows` of all tables by their first cell."""

    def __init__(self, html):
        super().__init__()
        self.elements, self._texts, self._rows, self._inside = [], [], [], None
        self.feed(html)
        self.text = " ".join(" ".join(self._texts).split())
        self.images = [attributes["src"] for tag, attributes in self.elements if tag == "img"]
        rows = [[" ".join(cell.split()) for cell in row] for row in self._rows if row]
        self.rows = {row[0]: row[1:] for row in rows}

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag == "tr":
            self._rows.append([])
        elif tag == "td":
            self._rows[-1].append("")
        if tag in ("td", "style"):
            self._inside = tag

    def handle_endtag(self, tag):
        if tag == self._inside:
            self._inside = None

    def handle_data(self, data):
        if self._inside == "td":
            self._rows[-1][-1] += f" {data}"
        if self._inside != "style":
            self._texts.append(data)

    @property
    def plots(self):
        return [source for source in self.images if source.startswith("data:image/svg+xml;")]

    @property
    def pictures(self):
        return [source for source in self.images if source.startswith("data:image/webp;")]

    def is_inert(self):
        """It runs nothing and fetches nothing."""
        return all(
            tag in _EXPECTED_TAGS
            and not any(name.startswith("on") for name in attributes)
            and all(attributes.get(name, "data:").startswith("data:") for name in ("src", "href"))
            for tag, attributes in self.elements
        )


def frames_of(source):
    """The pixels of each frame of a picture or an animation."""
    image = Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))
    return [np.asarray(frame.convert("RGB"), float) for frame in ImageSequence.Iterator(image)]


def differing_pixels(one, other):
    """How many differ by more than compression explains."""
    return int((np.abs(one - other).max(axis=-1) > 100).sum())
