"""An animation of a policy playing a held-out scene, beside the expert on the same scene."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.model import Policy
from cil_runtime.simulators.cameras import take_picture
from cil_runtime.visual.camera import PICTURE_SIZE, Camera
from cil_runtime.visual.film import Episode, evaluated_episode
from cil_runtime.visual.page import Pixels, encode_animation, side_by_side
from cil_runtime.visual.tables import Facts

MAX_FRAMES = 50
# A loop takes about this long however many frames it has, and then rests on its ending.
_LOOP_MILLISECONDS = 3000
_REST_MILLISECONDS = 1200


def film_rollout(
    policy: Policy, task: str, rules: EvaluationRecipe, camera: Camera, index: int
) -> Facts:
    """Films the evaluation's scene of `task` that has this index, and what the policy saw of it."""
    policy.check(camera.schema, camera.action_spec, [task])
    own, expert = (evaluated_episode(who, camera, task, index, rules) for who in (policy, None))
    episodes = {"Policy": own, "Expert": expert} if expert.actions else {"Policy": own}
    stride = math.ceil(max(len(own.actions), len(expert.actions)) / (MAX_FRAMES - 1))

    def film(episode: Episode, draw: Callable[[Camera], Pixels]) -> list[Pixels]:
        last = len(episode.actions)
        return [
            draw(shown) for shown, at, _ in episode.replay(camera) if at % stride == 0 or at == last
        ]

    films = [film(each, lambda shown: shown.render(PICTURE_SIZE)) for each in episodes.values()]
    return {
        "task": task,
        "scene": index,
        "episodes": episodes,
        "animation": _looped(films),
        "seen": policy.cameras and _looped([film(own, partial(_view, policy))]),
        "instruction": policy.instruction(task, own.seed),
    }


def _view(policy: Policy, camera: Camera) -> Pixels:
    """The policy's pictures in a row, enlarged without smoothing."""
    pictures = []
    for each in policy.cameras:
        pixel = np.arange(PICTURE_SIZE) * each.size // PICTURE_SIZE
        pictures.append(take_picture(camera, each)[pixel][:, pixel])
    return np.hstack(pictures)


def _looped(films: list[list[Pixels]]) -> str:
    length = len(frames := side_by_side(films))
    each = min(_LOOP_MILLISECONDS // length, _REST_MILLISECONDS // 2)
    return encode_animation(frames, [each] * (length - 1) + [_REST_MILLISECONDS])
