"""Makes a piece of a workload's log fit for status and Events: short, and with no credential.

The pod has hidden those that it was given. One that it fetched is known by its label or its shape.
"""

import re

from cil_runtime.reporting.credentials import HIDDEN, LABEL

_LENGTH = 1500
# Ray quotes up to 20,000 characters, the kubelet 4,096 bytes.
_READ_AT_MOST = 24_000
_COLOURS = re.compile(r"\x1b\[[0-9;]{0,32}[A-Za-z]")
_CREDENTIALS = [
    # The rest of the line, since a value may have spaces or a scheme such as Bearer.
    re.compile(rf"""(?i)((?:{LABEL})[-\w]{{0,32}}\\?["']?[ \t]?[=:][ \t]?).+"""),
    re.compile(r"(://)[^/\s]{1,512}(?=@)"),
    re.compile(r"(?i)(bearer )\S+"),
    re.compile(r"()\b(?:A[KS]IA[0-9A-Z]{16}|eyJ[-\w.]{16,})"),
]
_LONG_WORD = re.compile(r"[A-Za-z0-9+/]{32,}")


def excerpt(log: str) -> str:
    """The end of `log`."""
    text = _COLOURS.sub("", log[-_READ_AT_MOST:])
    for pattern in _CREDENTIALS:
        text = pattern.sub(rf"\1{HIDDEN}", text)
    text = _LONG_WORD.sub(lambda word: HIDDEN if _is_random(word[0]) else word[0], text).strip()
    if len(text) <= _LENGTH:
        return text
    cut_line, _, whole_lines = text[-_LENGTH:].partition("\n")
    return f"...{whole_lines or cut_line}"


def _is_random(word: str) -> bool:
    """A key in base64 mixes both cases and digits. A path or a digest seldom does."""
    return all(re.search(letters, word) for letters in ("[a-z]", "[A-Z]", "[0-9]"))
