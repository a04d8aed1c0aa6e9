"""Drawing against `mujoco.Renderer`, and camera training on pictures that stream from MinIO.

Run it with MUJOCO_GL=osmesa, and `minio` on PATH.
The runs have the default camera encoder, and the batch of `examples/camera.yaml`.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.training_speed import Bench
from cil_runtime.simulators import create_simulator
from tests.harness.datasets import make_dataset
from tests.harness.s3 import minio

CAMERA, SIZE, TASK = "corner4", 96, "push-v3"
RUN = {
    "inputs": {"cameras": [CAMERA], "features": "proprioception"},
    "objective": "cloning",
    "model": {"name": "mlp"},
    "sampler": {"lanes": 64, "window": 1},
    "steps": 200,
}


def milliseconds(draw) -> float:
    began = time.perf_counter()
    for _ in range(40):
        draw()
    return 1e3 * (time.perf_counter() - began) / 40


def drawing() -> None:
    import mujoco

    simulator = create_simulator("metaworld", {}, [TASK])
    simulator.reset(TASK, 0)
    renderer = mujoco.Renderer(simulator.physics.model, SIZE, SIZE)
    for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
        renderer.scene.flags[flag] = False
    for camera in (CAMERA, "gripperPOV"):

        def theirs(camera=camera):
            renderer.update_scene(simulator.physics.data, camera)
            renderer.render()

        def ours(camera=camera):
            simulator.render_camera(camera, SIZE)

        pairs = [(milliseconds(theirs), milliseconds(ours)) for _ in range(5)]
        slow, fast = map(statistics.median, zip(*pairs, strict=True))
        print(f"{camera}: {slow:.1f} ms against {fast:.1f} ms, {slow / fast:.1f}x", flush=True)
    renderer.close()


def apart(work, *arguments, **options) -> None:
    """A child's peak memory starts from its parent's, so this process stays small."""
    process = multiprocessing.Process(target=work, args=arguments, kwargs=options)
    process.start()
    process.join()
    assert process.exitcode == 0


def training(repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder, minio(Path(folder, "s3")) as s3:
        os.environ.update(s3.env)
        s3.create_bucket("bench")
        bench, dataset = Bench(s3, Path(folder), repeats), s3.location("bench/push")
        scenes = {"scenes_per_task": 130, "scenes_per_shard": 10, "k": 1, "trunk_noise": 0.3}
        scenes["cameras"] = [{"name": CAMERA, "size": SIZE}]
        apart(make_dataset, dataset, simulator={"name": "metaworld"}, tasks=[TASK], **scenes)

        run = {"datasets": [dataset] * 3, **RUN}
        measured = bench.run(**run)
        print(f"Waiting for data: {measured.waiting:.1%} of a step of {measured.step_ms:.1f} ms")
        bench.compare("One rank against two", run, run | {"ranks": 2})
        # What the cores allow: two runs that never wait for each other, each with half a batch.
        half = run | {"sampler": {"lanes": 32, "window": 1}}
        with ThreadPoolExecutor(2) as pool:
            slower = max(each.step_ms for each in pool.map(lambda _: bench.run(**half), range(2)))
        print(f"Two separate halves: {slower:.1f} ms a step, {measured.step_ms / slower:.2f}x")

        # Each listing of a dataset is cached apart, and an epoch reads them all.
        small = RUN | {"steps": None, "workers": {"cache_megabytes": 128}}
        once, tenfold = (bench.run([dataset] * n, **small).peak_megabytes for n in (3, 30))
        print(f"Peak memory: {once:.0f} MB, and {tenfold:.0f} MB at 10x, {tenfold / once - 1:+.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="of each pair that is compared")
    repeats = parser.parse_args().repeats
    apart(drawing)
    training(repeats)


if __name__ == "__main__":
    main()
