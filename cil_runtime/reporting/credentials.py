"""Hides a pod's credentials in text. Only the pod can, since the operator may read no Secret."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

HIDDEN = "[hidden]"
LABEL = r"secret|token|passw(?:or)?d|credential|signature|authorization|(?:api|access)[-_]?key"
"""What the name of a credential has in it. The variables of a credentialsSecret have `SECRET`."""
# A setting such as TOKENIZERS_PARALLELISM=false would be found all over any text.
_SETTING = re.compile(r".{0,3}|true|false", re.IGNORECASE)


class Credentials:
    """The values of the variables with such a name, and of `sources`: variables, files, folders."""

    def __init__(self, sources: Iterable[str] = ()) -> None:
        named = (name for name in os.environ if re.search(LABEL, name, re.IGNORECASE))
        values = [value for source in (*named, *sources) for value in _values_in(source)]
        forms = {
            form for value in values for form in _forms_of(value) if not _SETTING.fullmatch(form)
        }
        self._longest_first = sorted(forms, key=len, reverse=True)

    def hide(self, text: str) -> str:
        for form in self._longest_first:
            text = text.replace(form, HIDDEN)
        return text


def _values_in(source: str) -> Iterator[str]:
    if not source.startswith("/"):
        yield os.environ.get(source, "")
        return
    for path in (Path(source), *Path(source).rglob("*")):
        with suppress(OSError):
            yield path.read_text(errors="replace")


def _forms_of(value: str) -> Iterator[str]:
    """Each line as it is, in JSON and in a URL. Of a file of settings, also each labelled value."""
    labelled = re.findall(rf"""(?i)(?:{LABEL})[-\w]*["']?\s*[=:]\s*["']?([^\s"',]+)""", value)
    for part in (*map(str.strip, value.splitlines()), *labelled):
        yield from (part, json.dumps(part)[1:-1], quote(part, safe="", errors="replace"))
