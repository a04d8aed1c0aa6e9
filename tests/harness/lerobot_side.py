"""LeRobot's part in the tests, run by `peer-python` in one process since importing it is slow.

In the folder given, it writes `episodes.npz` as `images/` and `videos/`, notes in `loaded.json`
what its loader finds in `export/`, edits that, and trains on it with `lerobot-train`.
"""

import json
import sys
from pathlib import Path

import numpy as np
from lerobot.datasets import dataset_tools
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.scripts import lerobot_train


def write(folder, kind):
    stored = np.load(folder / "episodes.npz")
    axes = ["height", "width", "channels"]
    features = {
        "observation.state": {"dtype": "float32", "shape": (3,), "names": ["cos", "sin", "speed"]},
        "action": {"dtype": "float32", "shape": (1,), "names": None},
        "observation.images.top": {"dtype": kind, "shape": (48, 64, 3), "names": axes},
    }
    dataset = LeRobotDataset.create(
        "local/demos", 20, features, root=folder / f"{kind}s", use_videos=kind == "video"
    )
    for number in range(len(stored) // 3):
        parts = (stored[f"{name}{number}"] for name in ("state", "action", "pixels"))
        for values in zip(*parts, strict=True):
            dataset.add_frame(dict(zip(features, values, strict=True)) | {"task": "swing up"})
        dataset.save_episode()
    dataset.finalize()


def load(folder):
    dataset = LeRobotDataset("local/export", root=folder / "export")
    [camera] = dataset.meta.camera_keys
    frames = [dataset[index] for index in range(len(dataset))]
    found = {
        "episodes": dataset.num_episodes,
        "tasks": [frame["task"] for frame in frames],
        "actions": [frame["action"].tolist() for frame in frames],
        "brightness": [frame[camera].float().mean().item() for frame in frames],
        "action_mean": dataset.meta.stats["action"]["mean"].tolist(),
    }
    (folder / "loaded.json").write_text(json.dumps(found))


def edit(folder):
    dataset = LeRobotDataset("local/export", root=folder / "export")
    fewer = dataset_tools.delete_episodes(dataset, [0], folder / "fewer", "local/fewer")
    halves = dataset_tools.split_dataset(dataset, {"a": [0], "b": [1, 2]}, folder / "split")
    merged = dataset_tools.merge_datasets([halves["a"], fewer], "local/merged", folder / "merged")
    assert len(merged) == len(dataset)


def train(folder):
    small = "dim_model=32 dim_feedforward=32 n_encoder_layers=1 n_vae_encoder_layers=1 chunk_size=4"
    local = "device=cpu push_to_hub=false pretrained_backbone_weights=null n_action_steps=4"
    sys.argv[1:] = [
        *("--dataset.repo_id=local/export", f"--dataset.root={folder / 'export'}"),
        *(f"--policy.{each}" for each in f"type=act {small} {local}".split()),
        "--trackio.enable=false",
        *("--steps=2", "--batch_size=2", "--num_workers=0", f"--output_dir={folder / 'trained'}"),
    ]
    lerobot_train.main()


if __name__ == "__main__":
    where = Path(sys.argv[1])
    write(where, "image")
    write(where, "video")
    load(where)
    edit(where)
    train(where)
