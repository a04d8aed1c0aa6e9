"""The catalogue of workload metrics. A report may carry these names and no others.

A counter `x` is exported as `cil_x_total` and a gauge as `cil_x`. A name with a dot, such as
`selection_rows_kept.oracle`, is one value of its family's label.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    """One metric, with the fixed values of its own label if it has one."""

    name: str
    help: str
    label: str | None = None
    values: tuple[str, ...] = ()

    @property
    def keys(self) -> tuple[str, ...]:
        """The names under which a report carries this family."""
        return tuple(f"{self.name}.{value}" for value in self.values) or (self.name,)


DATASET_COUNTERS = (
    Family("writer_scenes", "Scenes simulated and written."),
    Family("writer_groups", "Groups written."),
    Family("writer_records", "Records written."),
    Family("writer_shards", "Shards written."),
    Family("writer_bytes", "Bytes of shards written."),
    Family("writer_skipped_scenes", "Scenes found already stored when an attempt started."),
    Family("writer_duplicate_scenes", "Scenes simulated that another writer had stored first."),
    Family("writer_retries", "Shards started again after a lost worker, and S3 requests repeated."),
    Family("writer_upload_seconds", "Time that workers spent uploading shards."),
    Family("writer_simulator_steps", "Simulator steps played for the scenes written."),
    Family("writer_diverged_branches", "Candidates of an online loop at which physics diverged."),
    Family("writer_pictures", "Pictures drawn and written."),
    Family("writer_picture_bytes", "Bytes of the files of pictures written."),
    Family("writer_draw_seconds", "Time that workers spent drawing and compressing pictures."),
)
DATASET_GAUGES = (
    Family("writer_committed_scenes", "Scenes in the current manifest."),
    Family("writer_committed_groups", "Groups in the current manifest."),
    Family("writer_committed_records", "Records in the current manifest."),
    Family("writer_committed_shards", "Shards in the current manifest."),
    Family("writer_committed_bytes", "Bytes of the shards in the current manifest."),
)
TRAINING_COUNTERS = (
    Family("sampler_scenes", "Scenes played to their end."),
    Family("sampler_frames", "Real frames trained on."),
    Family("sampler_padding_frames", "Masked frames that keep the lanes equally long."),
    Family("sampler_resets", "Times that a lane's recurrent state was cleared."),
    Family(
        "sampler_units",
        "Frames that reached each objective.",
        "objective",
        ("actor", "critic", "branch_cloning"),
    ),
    Family("sampler_wait_seconds", "Time that ranks spent waiting for data."),
    Family("sampler_pictures", "Pictures decoded for training."),
    Family("sampler_decode_seconds", "Time that ranks spent decoding pictures, beside the steps."),
    Family("selection_groups", "Groups that selection saw."),
    Family(
        "selection_rows_kept",
        "Rows kept, by the sign of their advantage.",
        "class",
        ("oracle", "positive", "negative", "zero"),
    ),
    Family("selection_rows_dropped", "Rows dropped before the forward pass."),
    Family(
        "selection_fallbacks",
        "Rows kept to fill a quota that their own sign didn't ask for.",
        "fallback",
        ("cross_sign", "zero"),
    ),
    Family("training_steps", "Optimiser steps taken, those redone after a resume included."),
    Family("training_step_seconds", "Time that ranks spent in steps, waiting for data included."),
    Family("training_checkpoints", "Checkpoints written."),
)
TRAINING_GAUGES = (
    Family("sampler_imbalance_ratio", "The busiest lane's frames over the mean, this epoch."),
    Family("selection_keep_ratio", "The share of rows kept, in the latest steps."),
    Family(
        "selection_mean_absolute_advantage",
        "The mean absolute advantage of rows, in the latest steps.",
        "rows",
        ("kept", "dropped"),
    ),
    Family("training_loss", "The training loss, in the latest steps."),
    Family("training_gradient_norm", "The gradient's norm before clipping, in the latest steps."),
    Family("training_committed_steps", "The step of the latest checkpoint."),
    Family(
        "training_checkpoint_timestamp_seconds",
        "When the latest checkpoint was written; before the first, when training started.",
    ),
    Family("training_success_ratio", "The policy's success rate on held-out scenes."),
    Family("training_expert_success_ratio", "The expert's success rate on the same scenes."),
)
# These are worked out from a loop's finished rounds.
LOOP_GAUGES = (
    Family("loop_finished_rounds", "Rounds finished."),
    Family("loop_simulator_steps", "Simulator steps played in those rounds."),
    Family("loop_best_round", "The round that scored highest on validation scenes."),
    Family(
        "loop_mean_return",
        "A round's mean return on validation scenes, or the baseline's on evaluation scenes.",
        "round",
        ("latest", "best", "baseline"),
    ),
    Family(
        "loop_success_ratio",
        "A round's success rate on validation scenes, or the baseline's on evaluation scenes.",
        "round",
        ("latest", "best", "baseline"),
    ),
)
# No report carries this one: it is worked out at each scrape, so it grows while a run is silent.
CHECKPOINT_AGE = Family(
    "training_checkpoint_age_seconds",
    "Time since the latest checkpoint; before the first, since training started.",
)

COUNTERS = DATASET_COUNTERS + TRAINING_COUNTERS
GAUGES = DATASET_GAUGES + TRAINING_GAUGES + LOOP_GAUGES
COUNTER_KEYS = frozenset(key for family in COUNTERS for key in family.keys)
GAUGE_KEYS = frozenset(key for family in GAUGES for key in family.keys)
COUNTERS_BY_KIND = {
    "CILDataset": DATASET_COUNTERS,
    "CILTrainingRun": TRAINING_COUNTERS,
    "CILLoop": COUNTERS,
}
