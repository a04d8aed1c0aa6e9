"""Checks for an extra before the work that needs it begins."""

from importlib.util import find_spec

from cil_runtime.api.extras import MODULES, check_pyarrow, needs_extra


def require_extra(extra: str) -> None:
    """Fail now, and not in a child process, if the extra isn't installed."""
    for module in MODULES[extra]:
        if find_spec(module) is None:
            raise needs_extra(extra, module)
    if "pyarrow" in MODULES[extra]:
        check_pyarrow()
