"""The dashboard of one CILTrainingRun: whether it learns, is kept fed, and is being saved."""

from typing import Any

from grafana_foundation_sdk.models.dashboard import Dashboard

from dashboards.panels import build_figure, build_frame, build_graph
from dashboards.resource import build_silence, build_status, build_variables, level, rate, ratio

_KIND = "CILTrainingRun"


def build_dashboard() -> Dashboard:
    return build_frame(
        "cil-training-run",
        "Training run",
        "The training of one CILTrainingRun. TensorBoard has the same curves by step.",
        build_variables(_KIND, "Run", "cil_training_steps_total"),
        {
            "Status": [*build_status(_KIND), *_build_results()],
            "Learning": _build_learning(),
            "Selection": _build_selection(),
            "Data": _build_data(),
            "Checkpoints": _build_checkpoints(),
        },
    )


def _build_results() -> list[Any]:
    return [
        build_figure(
            "Policy's success",
            "On held-out scenes. Empty until the evaluation ends, or without a success signal.",
            level("cil_training_success_ratio"),
            unit="percentunit",
        ),
        build_figure(
            "Expert's success",
            "On the same scenes. Empty if the simulator has no expert.",
            level("cil_training_expert_success_ratio"),
            unit="percentunit",
        ),
        build_figure("Loss", "In the latest steps.", level("cil_training_loss")),
        build_figure(
            "Steps",
            "Optimiser steps, those redone after a resume included.",
            level("cil_training_steps_total"),
        ),
        build_figure(
            "Rows kept",
            "The share of candidates that reach the loss.",
            level("cil_selection_keep_ratio"),
            unit="percentunit",
        ),
        build_figure(
            "Lane imbalance",
            "The busiest lane's frames over the mean. Far above 1, use fewer lanes.",
            level("cil_sampler_imbalance_ratio"),
        ),
    ]


def _build_learning() -> list[Any]:
    return [
        build_graph(
            "Loss",
            "It includes a log density, so it can go below zero.",
            {"loss": level("cil_training_loss")},
            signed=True,
        ),
        build_graph(
            "Gradient norm",
            "Before clipping to `spec.maxGradientNorm`.",
            {"norm": level("cil_training_gradient_norm")},
        ),
        build_graph(
            "Steps per second",
            "Optimiser steps. All ranks take each one together.",
            {"steps": rate("cil_training_steps_total")},
        ),
    ]


def _build_selection() -> list[Any]:
    groups = rate("cil_selection_groups_total")
    fallbacks = rate("cil_selection_fallbacks_total", by="fallback")
    return [
        build_graph(
            "Rows per second",
            "Kept rows by the sign of their advantage, and dropped ones. "
            "Zero rows teach nothing: their candidates all scored alike.",
            {
                "{{class}}": rate("cil_selection_rows_kept_total", by="class"),
                "dropped": rate("cil_selection_rows_dropped_total"),
            },
            stacked=True,
            colours={
                "oracle": "blue",
                "positive": "green",
                "negative": "orange",
                "zero": "red",
                "dropped": "#8e8e8e",
            },
        ),
        build_graph(
            "Mean absolute advantage",
            "Selection works when the rows that it keeps lie well above those that it drops.",
            {"{{rows}}": level("cil_selection_mean_absolute_advantage", by="rows")},
            colours={"kept": "green", "dropped": "#8e8e8e"},
        ),
        build_graph(
            "Fallbacks per group",
            "Rows that filled a quota for which their group had too few of the right sign.",
            {"{{fallback}}": f"{fallbacks} / on () group_left () ({groups} > 0)"},
        ),
    ]


def _build_data() -> list[Any]:
    wait = ratio(rate("cil_sampler_wait_seconds_total"), rate("cil_training_step_seconds_total"))
    return [
        build_graph(
            "Frames per second",
            "Padding keeps the lanes equally long, and is computed but not learned from.",
            {
                "real": rate("cil_sampler_frames_total"),
                "padding": rate("cil_sampler_padding_frames_total"),
            },
            width=6,
            stacked=True,
            colours={"real": "green", "padding": "#8e8e8e"},
        ),
        build_graph(
            "Frames per second by objective",
            "`spec.sampler.balanceObjectives` evens these out.",
            {"{{objective}}": rate("cil_sampler_units_total", by="objective")},
            width=6,
        ),
        build_graph(
            "Scenes and resets per second",
            "A lane's recurrent state is cleared whenever a scene starts.",
            {
                "scenes": rate("cil_sampler_scenes_total"),
                "resets": rate("cil_sampler_resets_total"),
            },
            width=6,
        ),
        build_graph(
            "Waiting for data",
            "As a share of the time in steps. If high, raise `spec.workers.cacheMegabytes`.",
            {"waiting": wait},
            unit="percentunit",
            width=6,
        ),
    ]


def _build_checkpoints() -> list[Any]:
    return [
        build_graph(
            "Checkpoint age",
            "The work that a crash would cost. It keeps growing once training has ended.",
            {"age": level("cil_training_checkpoint_age_seconds")},
            unit="s",
        ),
        build_graph(
            "Steps taken and saved",
            "A gap that never closes is work redone after a failure.",
            {
                "taken": level("cil_training_steps_total"),
                "saved": level("cil_training_committed_steps"),
            },
        ),
        build_silence(_KIND, width=8),
    ]
