"""The dashboard of one CILDataset: how fast it grows, and what work is wasted."""

from typing import Any

from grafana_foundation_sdk.models.dashboard import Dashboard

from dashboards.panels import build_figure, build_frame, build_graph
from dashboards.resource import build_silence, build_status, build_variables, level, rate, ratio

_KIND = "CILDataset"


def build_dashboard() -> Dashboard:
    return build_frame(
        "cil-dataset",
        "Dataset",
        "The generation of one CILDataset.",
        build_variables(_KIND, "Dataset", "cil_writer_scenes_total"),
        {
            "Status": build_status(_KIND),
            "Committed": _build_committed(),
            "Throughput": _build_throughput(),
            "Storage and recovery": _build_recovery(),
        },
    )


def _build_committed() -> list[Any]:
    counts = [
        build_figure(
            noun.title(),
            f"{noun.title()} in the current manifest. A repair can lower this for a while.",
            level(f"cil_writer_committed_{noun}"),
            width=5,
        )
        for noun in ("scenes", "groups", "records", "shards")
    ]
    about = "The size of the shards in the current manifest."
    return [*counts, build_figure("Size", about, level("cil_writer_committed_bytes"), unit="bytes")]


def _build_throughput() -> list[Any]:
    return [
        build_graph(
            "Scenes",
            "Written counts work over all attempts; committed is what a reader sees.",
            {
                "written": level("cil_writer_scenes_total"),
                "committed": level("cil_writer_committed_scenes"),
            },
        ),
        build_graph(
            "Records and groups per second",
            "Over all workers. Counted as each shard is stored, so large shards make this uneven.",
            {
                "records": rate("cil_writer_records_total"),
                "groups": rate("cil_writer_groups_total"),
            },
        ),
        build_graph(
            "Simulator steps per second",
            "Over all workers. It should grow in step with `spec.workers.replicas`.",
            {"steps": rate("cil_writer_simulator_steps_total")},
        ),
    ]


def _build_recovery() -> list[Any]:
    upload = ratio(rate("cil_writer_upload_seconds_total"), rate("cil_writer_shards_total"))
    return [
        build_graph(
            "Write rate",
            "Bytes of shards stored, over all workers.",
            {"written": rate("cil_writer_bytes_total")},
            unit="Bps",
            width=6,
        ),
        build_graph(
            "Upload time per shard",
            "A rise while shards keep their size points at the store or the network.",
            {"mean": upload},
            unit="s",
            width=6,
        ),
        build_graph(
            "Resumed and repeated work",
            "Skipped scenes were already stored when an attempt began. "
            "Duplicates and retries are wasted work, and stay at zero when nothing fails.",
            {
                "scenes skipped": level("cil_writer_skipped_scenes_total"),
                "duplicate scenes": level("cil_writer_duplicate_scenes_total"),
                "retries": level("cil_writer_retries_total"),
            },
            width=6,
            colours={"scenes skipped": "blue", "duplicate scenes": "orange", "retries": "red"},
        ),
        build_silence(_KIND, width=6),
    ]
