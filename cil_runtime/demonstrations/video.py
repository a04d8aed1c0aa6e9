"""The frames of a video at given times."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
from PIL.Image import Image

from cil_runtime.demonstrations.recording import Place


def frames_at(path: Path, times: Sequence[float], slack: float, place: Place) -> Iterator[Image]:
    """For each of the rising `times`, the frame within `slack` seconds of it."""
    done = 0
    try:
        for frame in _frames_from(path, times[0], slack):
            while done < len(times) and frame.time >= times[done] - slack:
                if frame.time > times[done] + slack:
                    raise place.fault(f"the video is truncated, or lacks frame {done}")
                yield frame.to_image()  # type: ignore[no-untyped-call]
                done += 1
            if done == len(times):
                return
    except (av.FFmpegError, IndexError) as error:
        problem = getattr(error, "strerror", "it has no pictures")
        raise place.fault(
            f"the video is truncated or damaged at frame {done}: {problem}"
        ) from error
    raise place.fault(f"the video is truncated: it ends after {done} of {len(times)} frames")


def _frames_from(path: Path, start: float, slack: float) -> Iterator[av.VideoFrame]:
    """In an open GOP a seek may land too late, as the frames before a key frame need the last."""
    back = 0.0
    while True:
        frames = _decoded(path, max(start - back, 0))
        first = next(frames, None)
        if back >= start or (first and first.time <= start + slack):
            return itertools.chain([first] if first else [], frames)
        back = 2 * back or 1.0


def _decoded(path: Path, start: float) -> Iterator[av.VideoFrame]:
    # The format is forced, or FFmpeg would open the URLs in a playlist that is named as a video.
    with av.open(path, format="mp4") as video:
        stream = video.streams.video[0]
        video.seek(round(start * av.time_base))
        for packet in video.demux(stream):
            if packet.is_corrupt:
                # Frames that the decoder still holds are whole.
                yield from stream.decode(None)
                return
            yield from stream.decode(packet)
