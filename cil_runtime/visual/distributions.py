"""The plots of a dataset."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from cil_runtime.datasets import DatasetManifest
from cil_runtime.visual.canvas import BLUE, TYPE_COLOURS, draw_plot
from cil_runtime.visual.page import Plot
from cil_runtime.visual.sample import Sample

_BINS = 48
_MAX_POINTS = 60


def plot_distributions(manifest: DatasetManifest, sample: Sample) -> list[Plot]:
    return [
        draw_plot(
            "Score by candidate type",
            "The summed reward of a branch. Heights are square roots; the line is the median.",
            partial(_draw_by_type, sample, sample.score_GK, "score"),
        ),
        draw_plot(
            "Regret by candidate type",
            "How far a candidate fell short of its group's best.",
            partial(_draw_by_type, sample, sample.regret_GK, "regret"),
        ),
        draw_plot(
            "Where the choice matters",
            "A group's best score minus its worst: the median, and the middle half and 80%.",
            partial(_draw_spread, sample),
        ),
        draw_plot(
            "Scene length",
            "A scene ends at success, at termination, or at the dashed maxFramesPerScene.",
            partial(_draw_lengths, manifest),
        ),
    ]


def _draw_by_type(
    sample: Sample, values_GK: NDArray[np.float64], label: str, figure: Figure
) -> None:
    """One histogram for each type, on one axis. Square roots keep a tail visible beside a spike."""
    types = sample.types()
    edges = np.histogram_bin_edges(values_GK, _BINS)
    rows = figure.subplots(len(types), sharex=True, squeeze=False)[:, 0]
    for axes, (name, chosen_GK) in zip(rows, types.items(), strict=True):
        values = values_GK[chosen_GK]
        counts, _ = np.histogram(values, edges)
        axes.stairs(np.sqrt(counts), edges, fill=True, color=TYPE_COLOURS[name])
        axes.axvline(np.median(values), color="#1f2933", linewidth=1)
        axes.set_ylabel(name.replace("_", " "), rotation=0, ha="right", va="center")
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
    rows[-1].set_xlabel(label)


def _draw_spread(sample: Sample, figure: Figure) -> None:
    stride = int(sample.frame_G.max()) // _MAX_POINTS + 1
    frame_G, spread_G = sample.frame_G // stride * stride, sample.regret_GK.max(axis=1)
    frames = np.unique(frame_G)
    levels = [0.1, 0.25, 0.5, 0.75, 0.9]
    bands = np.array([np.quantile(spread_G[frame_G == frame], levels) for frame in frames]).T
    axes = figure.subplots()
    for low, high in ((bands[0], bands[4]), (bands[1], bands[3])):
        axes.bar(frames, high - low, stride, low, color=BLUE, alpha=0.18, linewidth=0)
    axes.plot(frames, bands[2], color=BLUE, marker="o", markersize=3)
    axes.set(xlabel="frame of the scene", ylabel="range of scores", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _draw_lengths(manifest: DatasetManifest, figure: Figure) -> None:
    lengths = np.concatenate([shard.frames for shard in manifest.shards])
    limit = manifest.identity.recipe.max_frames_per_scene
    stride = limit // _MAX_POINTS + 1
    axes = figure.subplots()
    axes.hist(
        lengths, (np.arange(0, limit + stride, stride) + 0.5).tolist(), color=BLUE, rwidth=0.85
    )
    axes.axvline(limit + 0.5, color="#1f2933", linewidth=1, linestyle="--")
    axes.set(xlabel="frames", ylabel="scenes")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
