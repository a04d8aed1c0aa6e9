"""Resources for the cluster's fault tests, and what they give when nothing disturbs them."""

import json
import os

import pytest

from tests.harness.apiserver import REPOSITORY
from tests.harness.command import cil_json
from tests.harness.control_plane import dataset, training_run
from tests.harness.datasets import make_dataset
from tests.harness.lab import PLUGINS

PACED, FRAMES = {"name": "paced:PacedToy"}, 4
SOURCE = {"scenes_per_task": 32, "max_frames_per_scene": 4}
"""The dataset that a `long_run` usually reads."""


def paced_dataset(lab, name="scenes", *, scenes=40, seconds=1.0, **spec):
    """Keeps its two workers busy for `scenes * seconds / 2` seconds."""
    defaults = {
        "simulator": PACED,
        "tasks": ["sort-objects"],
        "scenesPerTask": scenes,
        "maxFramesPerScene": FRAMES,
        "storage": lab.storage(name, scenesPerShard=2),
        "pod": lab.pod_settings(SCENE_SECONDS=seconds),
    }
    return dataset(name, **defaults | spec)


def long_run(lab, source, name="policy", **spec):
    """Two pods, at most ten steps a second, and a checkpoint after every 20."""
    defaults = {
        "datasets": [source],
        "epochs": 50,
        "model": {"hidden": 16},
        "checkpoints": {"everySteps": 20},
        "validation": {"episodesPerTask": 0},
        "evaluation": {"episodesPerTask": 1},
        "storage": lab.storage(name),
        "pod": lab.pod_settings(STEP_SECONDS=0.1),
    }
    return training_run(name, **defaults | spec)


def checkpoint_of(run, attempt):
    """Wait until this attempt has trained past a checkpoint, and return the latest one's step."""

    def steps(status):
        return status.get("counters", {}).get("training_steps", 0)

    before = steps(run.reach(lambda status: status.get("attempts") == attempt))
    status = run.reach(lambda status: steps(status) > before + 25)
    return status["gauges"]["training_committed_steps"]


def same_blas():
    """It changes the last bit of a dot product, so pods need this machine's setting, if any."""
    return [{"name": n, "value": os.environ[n]} for n in {"OPENBLAS_CORETYPE"} & {*os.environ}]


def run_here(folder, *manifests, env=None):
    """Each resource's status after `cil run`, with a folder in place of S3."""
    items = [
        manifest | {"spec": manifest["spec"] | {"storage": {"uri": f"stored-{index}"}}}
        for index, manifest in enumerate(manifests)
    ]
    text = "\n---\n".join(map(json.dumps, items))
    env = os.environ | {"PYTHONPATH": f"{PLUGINS}:{REPOSITORY}"} | (env or {})
    return [done["status"] for done in cil_json("run", "-", stdin=text, cwd=folder, env=env)]


def undisturbed_dataset(folder, scenes):
    """The digest of `paced_dataset`, made in this process."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(PLUGINS)
        made = make_dataset(
            folder, scenes_per_task=scenes, simulator=PACED, max_frames_per_scene=FRAMES
        )
    return made.manifest.content_digest


def undisturbed_weights(folder, run, env=None):
    """The digest of the policy that `cil run` trains on the dataset in `folder`."""
    spec = run["spec"] | {"datasets": [{"uri": str(folder)}]}
    spec = {key: value for key, value in spec.items() if key != "pod"}
    return run_here(folder.parent, run | {"spec": spec}, env=env)[0]["weightsDigest"]


def signal_rank(cluster, pod, name):
    """Send a signal to the training process that torchrun has started."""
    find = "grep -lz ^LOCAL_RANK= /proc/[0-9]*/environ 2>/dev/null | cut -d/ -f3"
    cluster.execute(pod, "bash", "-c", f'kill -s "$0" $({find})', name)


def assert_attempts_never_overlap(pod_events):
    """No pod of an attempt was created while one of an earlier attempt could still run."""
    live = {}
    for event in pod_events:
        pod = event["object"]
        labels, uid = pod["metadata"]["labels"], pod["metadata"]["uid"]
        if event["type"] == "DELETED" or pod["status"]["phase"] in ("Succeeded", "Failed"):
            live.pop(uid, None)
        else:
            live[uid] = (labels["cil.dev/owner-uid"], labels["cil.dev/attempt"])
        assert len(set(live.values())) == len(dict(live.values())), live
