"""Demonstrations for tests: played in a Gymnasium environment, and stored as other tools do."""

import json
from pathlib import Path

import av
import gymnasium
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cil_runtime.api.dataset import DatasetSpec
from cil_runtime.datasets import Dataset, open_dataset
from cil_runtime.generation.driver import generate
from cil_runtime.messages.job import DatasetJob
from cil_runtime.reporting.reporter import Reporter

PENDULUM = {"simulator": {"name": "gymnasium"}, "tasks": ["Pendulum-v1"]}
CAMERA = "observation.images.top"
FPS = 20


def imported(where, source, demonstrations=None, **spec) -> Dataset:
    """`source` and `where` are paths, or locations as JSON."""
    source, where = (x if isinstance(x, dict) else {"uri": str(x)} for x in (source, where))
    settings = DatasetSpec(demonstrations=source | (demonstrations or {}), storage=where, **spec)
    generate(DatasetJob(name="test", spec=settings), Reporter())
    return open_dataset(settings.storage)


def pendulum_episodes(count=3):
    """Each has `state`, `action` and `pixels`, whose grey level tells the episode and the frame."""
    env, episodes = gymnasium.make("Pendulum-v1"), []
    for number in range(count):
        states, actions = [env.reset(seed=number)[0]], []
        for _ in range(6 + number):
            actions.append(np.clip(-states[-1][2:] - states[-1][1:2], -2, 2))
            states.append(env.step(actions[-1])[0])
        grey = np.uint8(20 + 20 * np.arange(len(actions)) + 7 * number)
        pixels = np.broadcast_to(grey[:, None, None, None], (len(actions), 48, 64, 3)).copy()
        episodes.append(
            {"state": np.stack(states[:-1]), "action": np.stack(actions), "pixels": pixels}
        )
    return episodes


def write_robomimic(path: Path, episodes) -> Path:
    """Each episode maps keys such as `obs/state` to arrays."""
    with h5py.File(path, "w") as file:
        for number, episode in enumerate(episodes):
            group = file.create_group(f"data/demo_{number}")
            for key, values in episode.items():
                group[key] = values
    return path


def as_robomimic(episodes):
    return [
        {"obs/state": each["state"], "obs/top_image": each["pixels"], "actions": each["action"]}
        for each in episodes
    ]


def write_lerobot_v2(folder: Path, episodes, sentences=("swing up",), *, video=True) -> Path:
    """Version 2.1, which today's LeRobot no longer writes."""
    features = {
        "observation.state": {"dtype": "float32", "shape": episodes[0]["state"].shape[1:]},
        "action": {"dtype": "float32", "shape": episodes[0]["action"].shape[1:]},
    }
    if video:
        features[CAMERA] = {"dtype": "video", "shape": [48, 64, 3]}
    chunk, name = "chunk-{episode_chunk:03d}", "episode_{episode_index:06d}"
    info = {
        "codebase_version": "v2.1",
        "fps": FPS,
        "total_episodes": len(episodes),
        "chunks_size": 1000,
        "features": features,
        "data_path": f"data/{chunk}/{name}.parquet",
        "video_path": f"videos/{chunk}/{{video_key}}/{name}.mp4",
    }
    for part in ("meta", "data/chunk-000", f"videos/chunk-000/{CAMERA}"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    lines = []
    for number, episode in enumerate(episodes):
        frames, place = (
            np.arange(len(episode["state"])),
            {"episode_chunk": 0, "episode_index": number},
        )
        columns = {"observation.state": list(episode["state"])}
        columns |= {"action": list(episode["action"])} if "action" in episode else {}
        columns |= {"frame_index": frames, "episode_index": 0 * frames + number}
        columns["timestamp"] = np.float32(frames / FPS)
        pq.write_table(pa.table(columns), folder / info["data_path"].format(**place))
        if video:
            film(folder / info["video_path"].format(**place, video_key=CAMERA), episode["pixels"])
        tasks = [sentences[number % len(sentences)]]
        lines.append(json.dumps({"episode_index": number, "tasks": tasks, "length": len(frames)}))
    (folder / "meta/info.json").write_text(json.dumps(info))
    (folder / "meta/episodes.jsonl").write_text("\n".join(lines) + "\n")
    return folder


def film(path, pixels, codec="libx264", **options):
    with av.open(path, "w", options={"movflags": "faststart"}) as file:
        stream = file.add_stream(
            codec, FPS, {"crf": "5"} | options, width=64, height=48, pix_fmt="yuv420p"
        )
        for picture in pixels:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        file.mux(stream.encode())
