"""Whether a camera policy follows its sentence: in new wordings, and when it names another task.

The three tasks have the same tables, and differ in the colour to fetch. A language model wrote the
new wordings, and no choice was made by them. Results are kept under `cil-data/`.
"""

from dataclasses import replace
from pathlib import Path
from statistics import mean

import torch

from benchmarks.learning_table import run_resources
from cil_runtime.model import load_policy
from cil_runtime.simulators import create_simulator
from cil_runtime.simulators.seeds import scene_seed

STUDY = Path(__file__).parent / "cameras" / "wordings.yaml"
COLOURS = ("red", "green", "blue")
SCENES = 50
NEW_WORDINGS = (
    "take the {} cube over to the hoop",
    "I need the {} item at the marked spot",
    "deliver whichever thing is {}",
    "grab {}, then drop it off",
)


def succeeds(policy, task: str, seed: int, sentence: str, judged_as: str) -> bool:
    """Play a scene of `task`. A second table takes the same actions, and has the other's goal."""
    table, judge = create_simulator("toy", {}), create_simulator("toy", {})
    seen, state, steps = table.reset(task, seed), policy.initial_state(), 0
    judge.reset(judged_as, seed)
    [camera] = policy.config.inputs.cameras
    while steps < table.max_steps:
        seen = replace(seen, images={camera.name: table.render(camera.size)}, instruction=sentence)
        action, state = policy.act(task, seen, state)
        played, judged = table.step(action), judge.step(action)
        if played.success or judged.success:
            return judged.success
        seen, steps = played.observation, steps + played.steps
    return False


def success(policy, colour: str, named: str, sentences: list[str]) -> float:
    task = f"fetch-{colour}"
    seeds = (scene_seed("test", 0, task, index) for index in range(SCENES))
    return mean(
        succeeds(policy, task, seed, sentences[index % len(sentences)], f"fetch-{named}")
        for index, seed in enumerate(seeds)
    )


def main() -> None:
    torch.set_num_threads(1)
    policy = load_policy(run_resources(STUDY.read_text())[-1]["status"]["policyUri"])
    toy = create_simulator("toy", {})
    trained = {colour: toy.instructions(f"fetch-{colour}") for colour in COLOURS}
    new = {colour: [each.format(colour) for each in NEW_WORDINGS] for colour in COLOURS}
    rows = {
        "The wordings of training": (trained, COLOURS),
        "New wordings": (new, COLOURS),
        "Another colour's sentence, and that colour is fetched": (
            trained,
            COLOURS[1:] + COLOURS[:1],
        ),
    }
    for name, (sentences, names) in rows.items():
        pairs = zip(COLOURS, names, strict=True)
        rates = [success(policy, colour, named, sentences[named]) for colour, named in pairs]
        print(f"{name}: {100 * mean(rates):.1f}", flush=True)


if __name__ == "__main__":
    main()
