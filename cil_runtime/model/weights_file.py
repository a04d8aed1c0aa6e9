"""Named tensors as a safetensors file on disk, so that no second copy of them is in memory."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch
from safetensors import safe_open
from torch import Tensor


@contextmanager
def written(
    tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> Iterator[Path]:
    """A temporary file that holds the tensors."""
    apart, seen = {}, set()
    for name, tensor in tensors.items():
        # safetensors refuses tied weights, so each further name gets a copy.
        storage = tensor.untyped_storage().data_ptr()
        apart[name] = (tensor.clone() if storage in seen else tensor).detach().contiguous()
        seen.add(storage)
    with tempfile.TemporaryDirectory(prefix="cil-") as folder:
        path = Path(folder, "tensors.safetensors")
        safetensors.torch.save_file(apart, path, metadata)
        yield path


def read_tensors(path: Path, prefix: str = "") -> dict[str, Tensor]:
    """Those whose names start with `prefix`, without it."""
    # A mapped file would count toward a pod's memory beside the tensors that are copied from it.
    with safe_open(path, "pt", backend="pread") as file:
        names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
        return {name.removeprefix(prefix): file.get_tensor(name) for name in names}


def read_metadata(path: Path) -> dict[str, str]:
    with safe_open(path, "pt", backend="pread") as file:
        return dict(file.metadata())
