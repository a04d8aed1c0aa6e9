"""Lets torch import Triton in a process that has already drawn with Mesa.

Each brings an LLVM of its own. PyOpenGL makes Mesa's global, and Triton's library would bind to
that one and crash as it loads. torch imports Triton for DDP, its optimisers and its compiler.
"""

import ctypes
import os
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder


class _OwnSymbolsFirst:
    """An import hook that finds nothing. It opens the library first, and Python then reuses it."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        if name == "triton._C.libtriton" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
            spec = PathFinder.find_spec(name, path)
            ctypes.CDLL(spec.origin if spec else None, os.RTLD_DEEPBIND)


def keep_llvms_apart() -> None:
    if hasattr(os, "RTLD_DEEPBIND"):
        sys.meta_path.insert(0, _OwnSymbolsFirst())
