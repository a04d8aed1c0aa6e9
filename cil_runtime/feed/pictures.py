"""Finds the pictures of a batch's rows. They stay compressed until the rows have been chosen."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets import Dataset, Scene, decode_picture
from cil_runtime.formats.recipes import CameraRecipe
from cil_runtime.simulators.cameras import unknown_camera

Files = NDArray[np.object_]
"""PNG files, whose last axis is the run's cameras."""


def shared_cameras(datasets: Sequence[Dataset], names: Sequence[str]) -> tuple[CameraRecipe, ...]:
    """The named cameras, which every dataset must have at one size."""
    found: dict[str, CameraRecipe] = {}
    for number, dataset in enumerate(datasets if names else ()):
        own = {camera.name: camera for camera in dataset.manifest.identity.recipe.cameras or ()}
        if not own:
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"spec.inputs.cameras: spec.datasets[{number}] has no pictures; make a dataset "
                "that has it as its source, and cameras",
            )
        for name in names:
            if name not in own:
                raise unknown_camera(f"spec.inputs.cameras, in spec.datasets[{number}]", name, own)
            if found.setdefault(name, own[name]) != own[name]:
                raise CilError(
                    Reason.SCHEMA_MISMATCH,
                    f"the camera {name!r} has size {found[name].size} in spec.datasets[0] and "
                    f"{own[name].size} in spec.datasets[{number}]; it must be the same in all",
                )
    return tuple(found.values())


def frame_files(scene: Scene) -> Files:
    """`[T, cameras]`"""
    files = scene.pictures.files.values() if scene.pictures else ()
    return np.array([each[:, 0] for each in files], object).reshape(-1, scene.frames).T


def outcome_files(scene: Scene) -> Files:
    """`[T, K, cameras]`, with None for an outcome that isn't pictured."""
    assert scene.pictures is not None
    files = np.empty((*scene.is_oracle.shape, len(scene.pictures.files)), object)
    for number, own in enumerate(scene.pictures.files.values()):
        files[:, list(scene.pictures.candidates), number] = own[:, 1:]
    return files


def decoded(files: Files, cameras: Sequence[CameraRecipe]) -> dict[str, Tensor]:
    """Each camera's pictures `[N, H, W, 3]`."""
    return {
        camera.name: torch.from_numpy(np.stack([decode_picture(file) for file in own]))
        for camera, own in zip(cameras, files.T, strict=True)
    }
