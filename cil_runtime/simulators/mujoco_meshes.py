"""Thins a MuJoCo model's meshes for small pictures, where most triangles are below a pixel.

A software renderer's time goes into corners of triangles, however few pixels they cover.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_FEWEST_FACES = 200
# No mesh is made coarser than this many cells across, since a camera may come close to it.
_FEWEST_CELLS = 8


def thin_meshes(model: Any, cell: float) -> None:
    """Merge the corners that share a cube of `cell` metres. The model is then only fit to draw."""
    for mesh in np.flatnonzero(model.mesh_facenum > _FEWEST_FACES):
        first, start = model.mesh_vertadr[mesh], model.mesh_faceadr[mesh]
        points = model.mesh_vert[first : first + model.mesh_vertnum[mesh]]
        rows = slice(start, start + model.mesh_facenum[mesh])
        side = min(cell, np.ptp(points, axis=0).max() / _FEWEST_CELLS)
        faces = _merge(points, side)[model.mesh_face[rows]]
        kept = _distinct_triangles(faces)
        model.mesh_face[rows] = faces
        for table in (model.mesh_face, model.mesh_facenormal, model.mesh_facetexcoord):
            table[start : start + len(kept)] = table[rows][kept]
        model.mesh_facenum[mesh] = len(kept)


def _merge(points: NDArray[np.float32], side: float) -> NDArray[np.int64]:
    """Move one point of each cube to the cube's mean, and give each point that one's index."""
    cubes = np.floor(points / side).astype(np.int64)
    cubes -= cubes.min(0)
    keys = np.ravel_multi_index(tuple(cubes.T), cubes.max(0) + 1)
    _, leaders, cube_of, counts = np.unique(keys, True, True, True)
    sums = np.stack([np.bincount(cube_of, axis) for axis in points.T], 1)
    points[leaders] = sums / counts[:, None]
    return np.asarray(leaders[cube_of])


def _distinct_triangles(faces: NDArray[np.int64]) -> NDArray[np.int64]:
    """The faces that still have three corners, each once. Those of a thin wall's back stay."""
    whole = np.flatnonzero((faces != np.roll(faces, 1, axis=1)).all(1))
    turn = (faces[whole].argmin(1)[:, None] + np.arange(3)) % 3
    _, first = np.unique(np.take_along_axis(faces[whole], turn, 1), axis=0, return_index=True)
    return np.asarray(whole[np.sort(first)])
