"""Finds a plug-in by its name, and says where its own code went wrong."""

import os
import pkgutil
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

from cil_runtime.api.errors import CilError, Reason, suggestion

# A message must fit into a status.
_TRACEBACK_CHARACTERS = 1500
# Parts of the file names in a traceback that would tell a plug-in's author nothing.
_NOT_THEIRS = ("/cil_runtime/", "/torch/", "/contextlib.py", "/pkgutil.py", "/importlib/", "<")

PROVIDED: dict[str, Any] = {}
"""What names stand for that another process couldn't find, such as a notebook's functions."""


@dataclass(frozen=True)
class Plugins:
    """One kind of plug-in, which the spec's `field` names and the entry points of `group` offer."""

    noun: str
    field: str
    group: str
    built_in: Mapping[str, str]
    """The import path of each of cil's own."""
    failure: Reason
    passing: tuple[type[Exception], ...] = (CilError,)
    """Errors that are explained already, or aren't the plug-in's fault."""

    def load(self, name: str) -> Any:
        """What a built-in name, an entry point or an import path `module:Class` stands for."""
        path = name if ":" in name else self.built_in.get(name) or self._entry_point(name)
        with self.blaming(f"while {path} was being imported"):
            try:
                return resolve_path(path)
            except (AttributeError, ImportError, ValueError) as error:
                # What is missing deeper down is the plug-in's fault, and needs its traceback.
                if _their_frames(error):
                    raise
                raise self.refusal(f"can't load {path!r}: {error}") from error

    def refusal(self, problem: str) -> CilError:
        return CilError(Reason.INVALID_SETTINGS, f"{self.field}: {problem}")

    @contextmanager
    def blaming(self, activity: str) -> Iterator[None]:
        """Turn an exception into a failure that isn't retried, with the plug-in's traceback."""
        try:
            yield
        except self.passing:
            raise
        except Exception as error:
            where = _their_frames(error)[-_TRACEBACK_CHARACTERS:]
            what = "".join(traceback.format_exception_only(error))[:400].rstrip()
            message = f"the {self.noun} failed {activity}:\n{where}{what}"
            raise CilError(self.failure, message) from error

    def _entry_point(self, name: str) -> str:
        installed = {entry.name: entry.value for entry in entry_points(group=self.group)}
        if name not in installed:
            known = [*self.built_in, *installed]
            others = f"; give an import path module:Class, or one installed: {', '.join(known)}"
            raise self.refusal(f"unknown {self.noun} {name!r}{suggestion(name, known) or others}")
        return installed[name]


def resolve_path(path: str) -> Any:
    """What `module:name` stands for. The module may lie in the working directory."""
    if path in PROVIDED:
        return PROVIDED[path]
    # Last on the path, so that a file here never stands in for an installed module.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return pkgutil.resolve_name(path)


def _their_frames(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [each for each in frames if not any(part in each.filename for part in _NOT_THEIRS)]
    return "".join(traceback.format_list(theirs))
