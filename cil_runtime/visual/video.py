"""MP4 files of an evaluation's episodes."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import cast

import av

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.formats.episodes import EpisodeResult
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.model import Policy
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.visual.camera import PICTURE_SIZE, Camera, blaming
from cil_runtime.visual.film import Episode, evaluated_episode, failures_first
from cil_runtime.visual.page import Pixels

# For a simulator that doesn't say how long its steps are.
_SECONDS_PER_STEP = 0.05
_SHORTEST_FRAME_SECONDS = 1 / 30


def prepare(simulators: Mapping[str, Simulator], folder: Path) -> None:
    """Refuse what would stop the videos now, and not after a long evaluation."""
    for task, simulator in simulators.items():
        if not getattr(simulator, "render", None):
            message = f"--videos: the simulator of {task} has no method render(size)"
            raise CilError(Reason.INVALID_SETTINGS, message)
    task = next(iter(simulators))
    with blaming(f"the simulator of {task}"):
        simulators[task].reset(task, 0)
        cast(Camera, simulators[task]).render(PICTURE_SIZE)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CilError(Reason.INVALID_SETTINGS, f"--videos: {error}") from error


def film_videos(
    policy: Policy,
    simulators: Mapping[str, Simulator],
    rules: EvaluationRecipe,
    results: Iterable[EpisodeResult],
    count: int,
) -> Iterator[tuple[str, bytes]]:
    """The names and contents of the files of `count` episodes, failures first."""
    for result in failures_first(results)[:count]:
        task, camera = result.task, cast(Camera, simulators[result.task])
        ending = {True: "-success", False: "-failure", None: ""}[result.success]
        # The task's number keeps apart two names that differ only in what a file name can't hold.
        name = f"{policy.config.task_index(task)}-{re.sub(r'[^A-Za-z0-9_-]', '_', task)}"
        with blaming(f"the simulator of {task}"):
            episode = evaluated_episode(policy, camera, task, result.index, rules)
            video = _encode(_frames(episode, camera))
        yield f"{name}-scene-{result.index}{ending}.mp4", video


def _frames(episode: Episode, camera: Camera) -> Iterator[tuple[float, Pixels]]:
    """Pictures at their simulated times: the start, the end and at most 30 a second between."""
    earliest = 0.0
    for shown, number, steps in episode.replay(camera):
        now = steps * (getattr(camera, "seconds_per_step", None) or _SECONDS_PER_STEP)
        if now >= earliest or number == len(episode.actions):
            yield max(now, earliest), shown.render(PICTURE_SIZE)
            earliest = max(now, earliest) + _SHORTEST_FRAME_SECONDS


def _encode(frames: Iterable[tuple[float, Pixels]]) -> bytes:
    file, millisecond = io.BytesIO(), Fraction(1, 1000)
    with av.open(file, "w", format="mp4") as video:
        stream = video.add_stream("libx264", rate=30)
        stream.width = stream.height = PICTURE_SIZE
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", millisecond
        # Reordered frames would cut the end off a video whose frames last unequally long.
        stream.codec_context.max_b_frames = 0
        for seconds, pixels in frames:
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = round(1000 * seconds), millisecond
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return file.getvalue()
