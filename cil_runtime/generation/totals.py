"""What a manifest adds up to, as a report's gauges and result."""

from cil_runtime.api.results import DatasetResult
from cil_runtime.datasets.manifest import CURRENT_KEY, DatasetManifest, version_key
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.storage import Store


def totals_of(manifest: DatasetManifest) -> dict[str, int]:
    return {
        "scenes": manifest.scene_count,
        "groups": manifest.groups,
        "records": manifest.records,
        "shards": len(manifest.shards),
        "bytes": manifest.size,
    }


def report_committed(store: Store, manifest: DatasetManifest, reporter: Reporter) -> DatasetResult:
    totals = totals_of(manifest)
    key = version_key(manifest.version) if manifest.complete else CURRENT_KEY
    result = DatasetResult(
        **totals,
        tasks=len(manifest.identity.recipe.tasks),
        content_digest=manifest.content_digest if manifest.complete else None,
        manifest_uri=store.url(key),
        can_fail=any(shard.can_fail for shard in manifest.shards) or None,
        search=any(shard.search for shard in manifest.shards) or None,
    )
    reporter.gauge({f"writer_committed_{name}": n for name, n in totals.items()})
    reporter.result(result)
    return result
