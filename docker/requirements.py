"""Print what some extras of the project require, for the image's dependency layer.

Usage: requirements.py PYPROJECT EXTRA...
"""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))["project"]


def expand(extra: str) -> set[str]:
    """Follow the entries by which an extra includes the project's other extras."""
    found: set[str] = set()
    for requirement in project["optional-dependencies"][extra]:
        if own := re.fullmatch(rf"{re.escape(project['name'])}\[(.+)\]", requirement):
            found.update(*(expand(name.strip()) for name in own[1].split(",")))
        else:
            found.add(requirement)
    return found


print(
    *sorted({*project["dependencies"], *(each for name in sys.argv[2:] for each in expand(name))}),
    sep="\n",
)
