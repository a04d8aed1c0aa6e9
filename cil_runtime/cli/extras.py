"""Names the extra that a missing module belongs to."""

from importlib.util import find_spec

from cil_runtime.api.errors import CilError, Reason

_MODULES = {
    "runtime": (
        "pyarrow",
        "ray",
        "torch",
        "safetensors",
        "tensorboard",
        "boto3",
        "psutil",
        "scipy",
        "av",
        "h5py",
    ),
    "report": ("matplotlib", "PIL", "jinja2"),
    "onnx": ("onnx", "onnxruntime", "onnxscript"),
    "operator": ("kubernetes", "kopf"),
}


def missing_extra(module: str | None) -> CilError | None:
    """The error for a module that can't be imported, or None if no extra provides it."""
    package = (module or "").partition(".")[0]
    for extra, modules in _MODULES.items():
        if package in modules:
            return CilError(
                Reason.MISSING_EXTRA,
                f"this needs {package}, from the '{extra}' extra: pip install 'cil[{extra}]'",
            )
    return None


def require_extra(extra: str) -> None:
    """Fail now, and not in a child process, if the extra isn't installed."""
    for module in _MODULES[extra]:
        if find_spec(module) is None:
            raise ModuleNotFoundError(name=module)
