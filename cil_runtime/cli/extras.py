"""Checks for an extra before the work that needs it begins."""

from importlib.util import find_spec

from cil_runtime.api.extras import MODULES, missing_extra, needs_extra

__all__ = ["missing_extra", "require_extra"]


def require_extra(extra: str) -> None:
    """Fail now, and not in a child process, if the extra isn't installed."""
    # Of the set `runtime`, every job needs only `learn`.
    extra = "learn" if extra == "runtime" else extra
    for module in MODULES[extra]:
        if find_spec(module) is None:
            raise needs_extra(extra, module)
