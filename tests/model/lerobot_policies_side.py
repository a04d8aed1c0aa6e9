"""Run by `peer-python`: trains LeRobot's policies on `data/` and notes what it finds in JSON.

A dependency of LeRobot's installs a package named `tests`, so ours is imported as `harness`.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from harness.training import train_here, training_job

from cil_runtime.api.errors import CilError
from cil_runtime.datasets import decode_picture, open_dataset
from cil_runtime.model import load_policy
from cil_runtime.runs.record import open_run

ACT = {"dim_model": 32, "dim_feedforward": 32, "n_encoder_layers": 1, "n_vae_encoder_layers": 1}
DIFFUSION = {"down_dims": [16, 32], "diffusion_step_embed_dim": 16, "num_inference_steps": 2}
SEES = {"inputs": {"cameras": ["top"]}, "steps": 5}
CASES = {
    "act": ("act", ACT, {"steps": 40}),
    "diffusion": ("diffusion", DIFFUSION, {"steps": 40}),
    "act with a camera": ("act", ACT, SEES),
    "diffusion with a camera": ("diffusion", DIFFUSION, SEES),
}


def observe(folder, case):
    name, options, spec = CASES[case]
    whole, resumed = (
        training_job(
            folder / case / run,
            folder / "data",
            model={"name": name, "options": options},
            validation={"checks": 1, "fraction": 0},
            checkpoints={"every_steps": 20},
            **spec,
        )
        for run in ("whole", "resumed")
    )
    with suppress(CilError):
        train_here(resumed, stop_at=("training", 2))
    assert not open_run(resumed.spec.storage).record.finished
    digests = [train_here(job).training.weights_digest for job in (whole, resumed)]
    policy = load_policy(whole.spec.storage)
    scene = next(iter(open_dataset(folder / "data").scenes(pictures=True)))
    agent, plays = policy.agent(scene.task), []
    for _ in range(2):
        agent.reset()
        plays.append([])
        for state, files in zip(
            scene.observation.features, scene.pictures.files["top"], strict=True
        ):
            images = {"images": {"top": decode_picture(files[0])}} if "inputs" in spec else {}
            plays[-1].append(np.asarray(agent.act({"obs/state": state}, **images)).tolist())
    losses = [value for _, value in open_run(whole.spec.storage).curves()["training/loss"]]
    means = [v for k, v in policy.network.state_dict().items() if k.endswith("running_mean")]
    measured = [bool(each.any()) for each in means]
    return {"digests": digests, "plays": plays, "losses": losses, "measured": measured}


def refusal(folder, options):
    try:
        model = {"name": "act", "options": options}
        train_here(training_job(folder / next(iter(options)), folder / "data", model=model))
    except CilError as error:
        return str(error)


if __name__ == "__main__":
    where = Path(sys.argv[1])
    found = {case: observe(where, case) for case in CASES}
    found["refusals"] = [refusal(where, each) for each in ({"chunk_sise": 4}, {"n_obs_steps": 2})]
    (where / "found.json").write_text(json.dumps(found))
