"""Draws the README's picture from the results that `benchmarks.race` has kept."""

import json
from collections import defaultdict

from matplotlib.figure import Figure

from benchmarks.race import RESULTS, TARGETS

OURS, THEIRS = "#1f6feb", "#8c959f"


def main() -> None:
    loops, peers = defaultdict(list), defaultdict(list)
    for key, run in json.loads(RESULTS.read_text()).items():
        task, side, *_ = key.split()
        (loops if side == "cil" else peers)[task].append(run | {"name": side})
    tasks = [task for task in TARGETS if peers[task]]
    figure = Figure((7, 1 + 0.6 * len(tasks)), layout="constrained")
    axes = figure.subplots()
    for row, task in enumerate(tasks):
        ours, theirs = (
            sorted(each[task], key=lambda run: (not run["arrived"], run["seconds"]))
            for each in (loops, peers)
        )
        for run, shift, colour in (ours[len(ours) // 2], -0.2, OURS), (theirs[0], 0.2, THEIRS):
            name = run["name"] if run["arrived"] else "Neither had arrived at"
            bars = axes.barh(row + shift, run["seconds"], 0.38, color=colour)
            axes.bar_label(bars, [f"{name} {run['seconds']:.0f} s"], padding=4)
    axes.set_yticks(range(len(tasks)), [f"{task}\nto {TARGETS[task]:,}" for task in tasks])
    axes.set_xlabel("Seconds on 2 cores: cil, and the sooner of two Stable-Baselines3 learners")
    axes.invert_yaxis()
    axes.margins(x=0.45)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig("docs/images/race.png", dpi=110)


if __name__ == "__main__":
    main()
