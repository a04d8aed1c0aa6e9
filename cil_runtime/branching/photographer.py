"""Draws a played scene's pictures from its snapshots, so that branching never waits for them."""

from dataclasses import replace

import numpy as np

from cil_runtime.branching.player import naming_scenes
from cil_runtime.datasets.pictures import encode_picture
from cil_runtime.datasets.scene import Pictures, Scene
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.simulators.cameras import take_picture
from cil_runtime.simulators.protocol import Simulator

_DEFAULT_OUTCOMES = 3


def with_pictures(scene: Scene, simulator: Simulator, recipe: DatasetRecipe) -> Scene:
    cameras, candidates = recipe.cameras or [], _pictured_candidates(scene, recipe)
    files = np.empty((len(cameras), scene.frames, 1 + len(candidates)), object)
    with naming_scenes(scene.task, [scene.index]):
        simulator.reset(scene.task, scene.seed)
        for frame, state in enumerate(scene.states):
            for view, candidate in enumerate([None, *candidates]):
                simulator.restore(state)
                if candidate is not None:
                    simulator.step(scene.action.one((frame, candidate)))
                for number, camera in enumerate(cameras):
                    files[number, frame, view] = encode_picture(take_picture(simulator, camera))
    by_name = {camera.name: own for camera, own in zip(cameras, files, strict=True)}
    return replace(scene, pictures=Pictures(candidates, by_name))


def _pictured_candidates(scene: Scene, recipe: DatasetRecipe) -> tuple[int, ...]:
    """The first candidate comes last, since its outcome is much like the next frame.

    Scores play no part, so that `cloning` learns nothing of them from the choice.
    """
    count = recipe.outcome_pictures
    if count is None:
        count = 0 if scene.branches.next_expert is None else min(_DEFAULT_OUTCOMES, recipe.k - 1)
    return tuple(sorted(row % recipe.k for row in range(1, count + 1)))
