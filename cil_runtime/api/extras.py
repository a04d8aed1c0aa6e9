"""Names the extra that a missing module belongs to, and a pair that pip gets wrong."""

from importlib.metadata import PackageNotFoundError, version

from cil_runtime.api.errors import CilError, Reason

MODULES = {
    "learn": (
        *("torch", "safetensors", "boto3", "gymnasium"),
        *("imageio", "PIL", "pyarrow", "tensorboard", "threadpoolctl"),
    ),
    "mujoco": ("mujoco",),
    "robosuite": ("robosuite",),
    "metaworld": ("metaworld",),
    "ray": ("ray",),
    "video": ("av",),
    "demonstrations": ("av", "h5py"),
    "report": ("av", "jinja2", "matplotlib", "scipy"),
    "onnx": ("onnx", "onnxruntime", "onnxscript"),
    "pretrained": ("transformers", "tokenizers"),
    "tracking": ("mlflow", "wandb"),
    "operator": ("kubernetes", "kopf"),
}
"""What each extra brings. A module is credited to the first that lists it."""


def missing_extra(module: str | None) -> CilError | None:
    """The error for a module that can't be imported, or None if no extra provides it."""
    package = (module or "").partition(".")[0]
    extra = next((extra for extra, modules in MODULES.items() if package in modules), None)
    return needs_extra(extra, package) if extra else None


def needs_extra(extra: str, package: str) -> CilError:
    return CilError(
        Reason.MISSING_EXTRA,
        f"this needs {package}, from the '{extra}' extra: pip install 'cil[{extra}]'",
    )


def check_pyarrow() -> None:
    """pyarrow 26 needs NumPy 2 and doesn't declare it, so pip installs it beside NumPy 1 too."""
    try:
        numpy, pyarrow = version("numpy"), version("pyarrow")
    except PackageNotFoundError:
        return
    if numpy.startswith("1.") and int(pyarrow.partition(".")[0]) >= 26:
        raise CilError(
            Reason.MISSING_EXTRA,
            f"pyarrow {pyarrow} can't be imported beside NumPy {numpy}: pip install 'pyarrow<26'",
        )
