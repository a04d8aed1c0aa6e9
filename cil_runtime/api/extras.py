"""Names the extra that a missing module belongs to."""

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
