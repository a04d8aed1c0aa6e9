"""Why cil keeps an AdamW class, gradients in NumPy and a retry loop: each beside the library's.

`minio` must be on PATH.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import boto3
import numpy as np
import torch
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from cil_runtime.api.errors import CilError
from cil_runtime.api.location import Location
from cil_runtime.model import build_network
from cil_runtime.online.networks import Tower, Trained, warm_blas
from cil_runtime.online.rounds import one_thread
from cil_runtime.storage import open_store
from cil_runtime.training.optimiser import AdamW
from tests.harness.networks import toy_config
from tests.harness.s3 import minio
from tests.harness.s3_proxy import cut_before, cut_body, refuse, s3_proxy

FIRST_STEP = """
import time, torch
from cil_runtime.training.trainer import train
from cil_runtime.training.optimiser import AdamW
layer = torch.nn.Linear(1, 1)
layer(torch.ones(1)).backward()
{}
print(time.process_time())
"""
FAULTS = {
    "500": ("read", refuse(500, "InternalError")),
    "a cut connection": ("read", cut_before),
    "a body cut short": ("read", cut_body),
    "409, from a race with another writer": ("write", refuse(409, "ConditionalRequestConflict")),
    "a body garbled on its way": ("write", refuse(400, "BadDigest")),
}


def start() -> None:
    steps = (
        "torch.optim.AdamW(layer.parameters(), fused=True).step()",
        "AdamW(layer, {}, 0.01).step(0.001, 1)",
    )
    theirs, ours = (
        float(subprocess.check_output([sys.executable, "-c", FIRST_STEP.format(step)]))
        for step in steps
    )
    print(f"CPU time to the first step: {theirs:.1f} s against {ours:.1f} s, {theirs / ours:.2f}x")


def step() -> None:
    torch.set_num_threads(1)
    network = build_network(toy_config(hidden=96))
    library, own = torch.optim.AdamW(network.parameters(), fused=True), AdamW(network, {}, 0.01)

    def seconds(take_step) -> float:
        for parameter in network.parameters():
            parameter.grad = torch.randn_like(parameter)
        began = time.process_time()
        take_step()
        return time.process_time() - began

    def library_step() -> None:
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1, foreach=True)
        library.step()
        library.zero_grad()

    ratios = [
        seconds(library_step) / seconds(lambda: own.step(0.001, own.gradient_norm()))
        for _ in range(200)
    ]
    print(f"CPU time to clip and apply the gradients: {statistics.median(ratios):.2f}x")


def tower() -> None:
    """The online loop's critic, on a batch of 128."""
    rng, nn = np.random.default_rng(0), torch.nn
    ours, inputs = (
        Trained.of(Tower.drawn([16, 128, 128, 1], rng)),
        np.float32(rng.random((128, 16))),
    )
    layers = nn.Linear(16, 128), nn.LayerNorm(128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU()
    theirs, rows = nn.Sequential(*layers, nn.Linear(128, 1)), torch.tensor(inputs)
    optimiser = torch.optim.AdamW(theirs.parameters(), fused=True)

    def library_step() -> None:
        optimiser.zero_grad()
        theirs(rows).square().sum().backward()
        optimiser.step()

    with one_thread():
        steps = library_step, lambda: ours.step(inputs, lambda found: found, 0.001)
        slow, fast = (min(timeit.repeat(each, number=100)) for each in steps)
    print(f"A step of the online loop's network, torch's time over ours: {slow / fast:.2f}x")


def blas() -> None:
    """It must come first, before any larger product."""
    rows = np.ones((256, 256), np.float32)
    with one_thread():
        cold = min(timeit.repeat(lambda: rows @ rows.copy(), number=20))
        warm_blas()
        warm = min(timeit.repeat(lambda: rows @ rows.copy(), number=20))
    print(f"A product of two 256 x 256 matrices, before warm_blas over after: {cold / warm:.2f}x")


def retries() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        minio(Path(folder)) as server,
        s3_proxy(server.endpoint_url) as proxy,
    ):
        os.environ.update(server.env)
        server.create_bucket("bench")
        store = open_store(Location(uri="s3://bench", endpoint_url=proxy.url))
        config = Config(retries={"mode": "standard"})
        s3 = boto3.client("s3", endpoint_url=proxy.url, config=config)
        data, place = bytes(100_000), {"Bucket": "bench", "Key": "file"}
        store.write("file", data)
        calls = {
            "read": (lambda: s3.get_object(**place)["Body"].read(), lambda: store.read("file")),
            "write": (lambda: s3.put_object(**place, Body=data), lambda: store.write("file", data)),
        }
        for name, (verb, fault) in FAULTS.items():
            theirs, ours = (_outcome(proxy, fault, call) for call in calls[verb])
            print(f"After {name}: botocore's {verb} {theirs}, and cil's {ours}")


def _outcome(proxy, fault, call) -> str:
    proxy.script.append(fault)
    try:
        call()
    except (BotoCoreError, CilError, ClientError):
        return "fails"
    return "succeeds"


if __name__ == "__main__":
    blas()
    start()
    step()
    tower()
    retries()
