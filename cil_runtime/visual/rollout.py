"""An animation of a policy playing a held-out scene, beside the expert on the same scene."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from cil_runtime.evaluation.episode import (
    Move,
    evaluated_actions,
    expert_player,
    play_episode,
    replayer,
)
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.model import Policy
from cil_runtime.simulators.cameras import take_picture
from cil_runtime.simulators.seeds import scene_seed
from cil_runtime.visual.camera import PICTURE_SIZE, Camera
from cil_runtime.visual.page import Pixels, encode_animation

MAX_FRAMES = 50
_GUTTER = 8
# A loop takes about this long however many frames it has, and then rests on its ending.
_LOOP_MILLISECONDS = 3000
_REST_MILLISECONDS = 1200


class Episode(NamedTuple):
    """How a player fared. `success` is None without a success signal."""

    player: str
    decisions: int
    steps: int
    success: bool | None


class Rollout(NamedTuple):
    """The episodes of one scene, from left to right in the animation."""

    task: str
    scene: int
    episodes: list[Episode]
    animation: str
    seen: str | None = None
    """An animation of what the policy's cameras showed it."""
    instruction: str | None = None


def film_rollout(
    policy: Policy, task: str, settings: EvaluationRecipe, camera: Camera, index: int = 0
) -> Rollout:
    """Films the evaluation's scene of `task` that has this index."""
    policy.check(camera.schema, camera.action_spec, [task])
    seed = scene_seed("test", settings.seed, task, index)
    limit = settings.max_steps or camera.max_steps
    actions = evaluated_actions(policy, camera, task, index, settings)

    def play(name: str) -> Iterator[Move]:
        player = replayer(actions) if name == "Policy" else expert_player(camera)
        return play_episode(camera, task, seed, player, limit, past_success=settings.success_at_end)

    camera.reset(task, seed)
    opening = camera.render(PICTURE_SIZE)
    players = ["Policy", "Expert"] if camera.expert() else ["Policy"]
    # Playing is far cheaper than drawing, so a first pass finds out how many frames to skip.
    episodes = [_summarise(player, play(player)) for player in players]
    stride = math.ceil(max(episode.decisions for episode in episodes) / (MAX_FRAMES - 1))
    draw = partial(camera.render, PICTURE_SIZE)
    films = [[opening, *_film(draw, play(e.player), e.decisions, stride)] for e in episodes]
    seen = None
    if policy.cameras:
        camera.reset(task, seed)
        views = [_view(policy, camera)]
        views += _film(lambda: _view(policy, camera), play("Policy"), episodes[0].decisions, stride)
        seen = _side_by_side([views])
    return Rollout(
        task, index, episodes, _side_by_side(films), seen, policy.instruction(task, seed)
    )


def _view(policy: Policy, camera: Camera) -> Pixels:
    """The policy's pictures in a row, enlarged without smoothing."""
    pictures = []
    for each in policy.cameras:
        pixel = np.arange(PICTURE_SIZE) * each.size // PICTURE_SIZE
        pictures.append(take_picture(camera, each)[pixel][:, pixel])
    return np.hstack(pictures)


def _summarise(player: str, decisions: Iterator[Move]) -> Episode:
    episode = Episode(player, 0, 0, None)
    for number, decision in enumerate(decisions, start=1):
        episode = Episode(player, number, decision.steps, decision.success)
    return episode


def _film(
    draw: Callable[[], Pixels], decisions: Iterator[Move], last: int, stride: int
) -> list[Pixels]:
    return [
        draw()
        for number, _ in enumerate(decisions, start=1)
        if number % stride == 0 or number == last
    ]


def _side_by_side(films: list[list[Pixels]]) -> str:
    """One image keeps the films in step. The shorter one waits on its last frame."""
    length = max(map(len, films))
    gutter = np.full((PICTURE_SIZE, _GUTTER, 3), 255, np.uint8)
    frames = [
        np.hstack([part for film in films for part in (gutter, film[min(n, len(film) - 1)])][1:])
        for n in range(length)
    ]
    each = min(_LOOP_MILLISECONDS // length, _REST_MILLISECONDS // 2)
    return encode_animation(frames, [each] * (length - 1) + [_REST_MILLISECONDS])
