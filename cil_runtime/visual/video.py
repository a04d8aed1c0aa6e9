"""MP4 files of an evaluation's episodes."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import cast

import av

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.evaluation.episode import evaluated_actions, failures_first, play_episode, replayer
from cil_runtime.formats.episodes import EpisodeResult
from cil_runtime.formats.recipes import EvaluationRecipe
from cil_runtime.model import Policy
from cil_runtime.simulators.protocol import Simulator
from cil_runtime.visual.camera import PICTURE_SIZE, Camera
from cil_runtime.visual.page import Pixels

# For a simulator that doesn't say how long its steps are.
_SECONDS_PER_STEP = 0.05
_SHORTEST_FRAME_SECONDS = 1 / 30


def prepare(simulators: Mapping[str, Simulator], folder: Path) -> None:
    """Refuse what would stop the videos now, and not after a long evaluation."""
    for task, simulator in simulators.items():
        if not hasattr(simulator, "render"):
            message = f"--videos: the simulator of {task} has no method render(size)"
            raise CilError(Reason.INVALID_SETTINGS, message)
    for task, simulator in itertools.islice(simulators.items(), 1):
        with _blaming_simulator(task):
            simulator.reset(task, 0)
            cast(Camera, simulator).render(PICTURE_SIZE)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CilError(Reason.INVALID_SETTINGS, f"--videos: {error}") from error


def save_videos(
    policy: Policy,
    simulators: Mapping[str, Simulator],
    rules: EvaluationRecipe,
    results: Iterable[EpisodeResult],
    folder: Path,
    count: int,
) -> Iterator[Path]:
    """Film `count` episodes, failures first, and give each file as it is written."""
    for episode in failures_first(results)[:count]:
        with _blaming_simulator(episode.task):
            path = _save(policy, cast(Camera, simulators[episode.task]), rules, episode, folder)
        yield path


@contextmanager
def _blaming_simulator(task: str) -> Iterator[None]:
    try:
        yield
    except CilError:
        raise
    except Exception as error:
        message = f"task {task}, while being filmed: {type(error).__name__}: {error}"
        raise CilError(Reason.SIMULATOR_FAILED, message) from error


def _save(
    policy: Policy, camera: Camera, rules: EvaluationRecipe, episode: EpisodeResult, folder: Path
) -> Path:
    """Write the episode at the speed of simulated time, and return the file."""
    ending = {True: "-success", False: "-failure", None: ""}[episode.success]
    # The task's number keeps apart two names that differ only in what a file name can't hold.
    task = (
        f"{policy.config.task_index(episode.task)}-{re.sub(r'[^A-Za-z0-9_-]', '_', episode.task)}"
    )
    path = folder / f"{task}-scene-{episode.index}{ending}.mp4"
    try:
        _encode(_frames(policy, camera, rules, episode), path)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return path


def _frames(
    policy: Policy, camera: Camera, rules: EvaluationRecipe, episode: EpisodeResult
) -> Iterator[tuple[float, Pixels]]:
    """Pictures with their times in seconds: the start, the end and at most 30 a second between."""
    actions = evaluated_actions(policy, camera, episode.task, episode.index, rules)
    camera.reset(episode.task, episode.seed)
    seconds_per_step = getattr(camera, "seconds_per_step", None) or _SECONDS_PER_STEP
    yield (shown := 0.0), camera.render(PICTURE_SIZE)
    player = replayer(actions)
    moves = play_episode(
        camera, episode.task, episode.seed, player, episode.steps, past_success=True
    )
    for number, move in enumerate(moves, start=1):
        earliest, now = shown + _SHORTEST_FRAME_SECONDS, move.steps * seconds_per_step
        if now >= earliest or number == len(actions):
            yield (shown := max(now, earliest)), camera.render(PICTURE_SIZE)


def _encode(frames: Iterable[tuple[float, Pixels]], path: Path) -> None:
    millisecond = Fraction(1, 1000)
    try:
        with path.open("wb") as file, av.open(file, "w", format="mp4") as video:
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
    except OSError as error:
        raise CilError(Reason.INVALID_SETTINGS, f"can't write {path}: {error}") from error
