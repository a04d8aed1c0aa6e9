"""How fast a dataset is simulated when a policy drives it, against what limits that speed.

One process, in CPU seconds. The two sides take turns, and each figure is the median of the rounds.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
from mujoco.rollout import Rollout

from cil_runtime.api.location import Location
from cil_runtime.branching.start import start_player
from cil_runtime.generation.driver import worker_settings
from tests.harness.datasets import dataset_job, make_dataset
from tests.harness.training import train_here, training_job

ROUNDS = 5
SCENES = 10


def steps_per_second(work: Callable[[], int]) -> float:
    began = time.process_time()
    return work() / (time.process_time() - began)


def compare(title: str, limit: Callable[[], int], driven: Callable[[], int]) -> None:
    limit(), driven()
    pairs = [(steps_per_second(limit), steps_per_second(driven)) for _ in range(ROUNDS)]
    theirs, ours = (statistics.median(side) for side in zip(*pairs, strict=True))
    shares = [each[1] / each[0] for each in pairs]
    print(
        f"{title}: {ours:,.0f} steps a second against {theirs:,.0f}, "
        f"{statistics.median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})",
        flush=True,
    )


def trained(folder: Path, spec: dict, model: dict) -> Location:
    make_dataset(folder / "dataset", scenes_per_task=SCENES, scenes_per_shard=SCENES, **spec)
    quiet = {"validation": {"checks": 1}, "evaluation": {"episodes_per_task": 0}}
    train_here(training_job(folder / "run", folder / "dataset", steps=600, model=model, **quiet))
    return Location(uri=str(folder / "run"))


def player_of(spec: dict, policy: Location | None) -> Callable[[], list]:
    settings = worker_settings(dataset_job(Path("unused"), policy=policy, **spec))
    player, task = start_player(settings.recipe, policy)[0], spec["tasks"][0]
    if policy is None:
        return lambda: [player.play(task, index) for index in range(SCENES)]
    return lambda: player.play_many(task, range(SCENES))


def counting(play: Callable[[], list]) -> Callable[[], int]:
    return lambda: sum(scene.simulator_steps for scene in play())


def bare_rollout(scenes: list, decisions: int) -> Callable[[], int]:
    """The scenes' own candidates from their own snapshots, in one call with nothing else to do."""
    env = gymnasium.make("HalfCheetah-v5").unwrapped
    model, k = env.model, scenes[0].is_oracle.shape[1]
    rows = np.array([np.frombuffer(state) for scene in scenes for state in scene.states])
    starts = rows[:, : 1 + model.nq + model.nv].repeat(k, axis=0)
    actions = np.concatenate([scene.action.coordinates for scene in scenes]).reshape(-1, model.nu)
    controls = actions[:, None].repeat(decisions * env.frame_skip, axis=1).astype(np.float64)
    rollout, data = Rollout(nthread=0), mujoco.MjData(model)

    def play() -> int:
        rollout.rollout(model, data, starts, controls)
        return len(starts) * decisions

    return play


def half_cheetah(folder: Path, model: dict) -> None:
    spec = {"simulator": {"name": "gymnasium"}, "tasks": ["HalfCheetah-v5"]}
    play = player_of(spec, trained(folder, spec, model))
    title = f"HalfCheetah, {model.get('name', 'gru')}, against bare mujoco.rollout"
    compare(title, bare_rollout(play(), decisions=5), counting(play))


def meta_world(folder: Path) -> None:
    spec = {"simulator": {"name": "metaworld"}, "tasks": ["push-v3"]}
    driven = player_of(spec, trained(folder, spec, {}))
    title = "Meta-World push, gru, against its expert"
    compare(title, counting(player_of(spec, None)), counting(driven))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        half_cheetah(Path(folder, "gru"), {})
        half_cheetah(Path(folder, "mlp"), {"name": "mlp"})
        meta_world(Path(folder, "push"))


if __name__ == "__main__":
    main()
