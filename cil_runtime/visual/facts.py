"""What `cil inspect` and the reports say of a stored dataset, run or loop, as JSON values."""

import numpy as np

from cil_runtime.datasets import Dataset, DatasetManifest
from cil_runtime.loops.stored import Loop
from cil_runtime.runs.record import Run
from cil_runtime.visual.sample import Sample, read_sample
from cil_runtime.visual.tables import Facts

_QUANTILES = {"min": 0, "p10": 0.1, "median": 0.5, "p90": 0.9, "max": 1}


def describe_dataset(dataset: Dataset) -> Facts:
    manifest, identity = dataset.manifest, dataset.manifest.identity
    facts: Facts = {
        "kind": "CILDataset",
        "uri": dataset.store.uri,
        "version": manifest.version,
        "complete": manifest.complete,
        "scenesPerTask": manifest.scenes_per_task,
        "scenes": manifest.scene_count,
        "groups": manifest.groups,
        "records": manifest.records,
        "shards": len(manifest.shards),
        "bytes": manifest.size,
        "simulatorSteps": manifest.simulator_steps,
        "contentDigest": manifest.content_digest,
        "fingerprint": manifest.fingerprint,
        "recipe": identity.recipe.to_json(),
        "cilVersion": manifest.cil_version,
        "generatorVersion": identity.generator_version,
        "simulatorVersion": identity.simulator_version,
        "policyDigest": identity.policy_digest,
        "policyUri": manifest.policy_uri,
        "platforms": sorted({shard.platform for shard in manifest.shards}),
    }
    if identity.teacher_digest:
        facts |= {"teacherDigest": identity.teacher_digest, "teacherUri": manifest.teacher_uri}
    if identity.recipe.cameras:
        facts |= {"pictures": manifest.pictures, "pictureBytes": manifest.picture_bytes}
    return facts | describe_sample(manifest, read_sample(dataset)) if manifest.shards else facts


def describe_sample(manifest: DatasetManifest, sample: Sample) -> Facts:
    """Counts come from the manifest. Rates come from the sample, which may be all of it."""
    tasks = {}
    for task in dict.fromkeys(shard.task for shard in manifest.shards):
        lengths = [n for shard in manifest.shards if shard.task == task for n in shard.frames]
        counts = {"scenes": len(lengths), "groups": sum(lengths)}
        tasks[task] = counts | sample.of_groups(sample.task_G == task)
    return {
        "sampledGroups": len(sample.score_GK),
        **sample.of_groups(...),
        "tasks": tasks,
        "candidateTypes": {name: sample.of_candidates(own) for name, own in sample.types().items()},
        "distributions": {
            name: {"mean": values.mean().item()}
            | {label: np.quantile(values, level).item() for label, level in _QUANTILES.items()}
            for name, values in (("score", sample.score_GK), ("regret", sample.regret_GK))
        },
    }


def describe_run(run: Run) -> Facts:
    record, log = run.record, run.episode_log()
    return {
        "kind": "CILTrainingRun",
        "uri": run.store.uri,
        "finished": record.finished,
        "totalSteps": record.total_steps,
        **record.result.to_json(),
        "checkpointSteps": [checkpoint.step for checkpoint in record.checkpoints],
        "cilVersion": record.cil_version,
        "fingerprint": record.fingerprint,
        "initFrom": record.init_from,
        "recipe": record.recipe.to_json(),
        "datasets": [dataset.to_json() for dataset in record.datasets],
        "validations": [validation.to_json() for validation in record.validations],
        "perEpisode": log and [each.to_json() for each in log.episodes],
    }


def describe_loop(loop: Loop) -> Facts:
    return {
        "kind": "CILLoop",
        "uri": loop.store.uri,
        **loop.record.identity.to_json(),
        "simulatorSteps": sum(each.simulator_steps or 0 for each in loop.history),
        **loop.status().to_json(),
    }
