"""How a generator starts: its checks, and the workers that it runs without a cluster."""

import multiprocessing
import os
import signal
import socket

import psutil
import pytest

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.generation import driver
from cil_runtime.reporting.reporter import Reporter
from tests.harness import s3
from tests.harness.apiserver import eventually
from tests.harness.datasets import dataset_job, make_dataset
from tests.harness.processes import running
from tests.harness.ray_cluster import Generation, generate
from tests.harness.s3_proxy import forward, refuse, s3_proxy


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with s3.minio(tmp_path_factory.mktemp("minio")) as server:
        server.create_bucket("lab")
        yield server


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_local_workers_use_no_network_and_die_with_their_driver(tmp_path, script, ending):
    script.set(fault="hang", scene=0)
    job = dataset_job(tmp_path / "data", simulator=script.simulator, workers={"replicas": 1})
    with Generation(job, {"RAY_ADDRESS": "local"}) as generation:
        eventually(script.workers, timeout=300)
        family = psutil.Process(generation.process.pid).children(recursive=True)
        try:
            assert script.workers() <= {process.pid for process in family}
            assert not [each for p in running(family) for each in p.net_connections()]
            generation.process.send_signal(ending)
            generation.process.wait(120)
            eventually(lambda: not running(family))
        finally:
            for process in running(family):
                process.kill()


@pytest.mark.slow
@pytest.mark.s3
def test_s3_gives_the_folders_digest_with_credentials_from_home(tmp_path, minio, monkeypatch):
    s3.use_credentials(monkeypatch, minio)
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SHARED_CREDENTIALS_FILE"):
        monkeypatch.delenv(f"AWS_{name}")
    home = tmp_path / "home"
    (home / ".aws").mkdir(parents=True)
    (home / ".aws/credentials").write_text(
        f"[default]\naws_access_key_id={minio.access_key}\naws_secret_access_key={minio.secret_key}"
    )
    with s3_proxy(minio.endpoint_url) as proxy:
        faults = iter([refuse(503, "SlowDown"), refuse(500, "InternalError")])
        proxy.otherwise = lambda r: (next(faults, forward) if ".parquet" in r.path else forward)(r)
        location = minio.location("lab/home").model_copy(update={"endpoint_url": proxy.url})
        report = generate(dataset_job(location, scenes_per_task=6), {"HOME": str(home)})
    in_folder = make_dataset(tmp_path / "data", scenes_per_task=6)
    assert report.dataset.content_digest == in_folder.manifest.content_digest
    assert report.dataset.manifest_uri == "s3://lab/home/manifests/000001.json"
    assert report.counters["writer_retries"] == 2
    assert os.listdir(home) == [".aws"]


@pytest.mark.s3
def test_a_wrong_bucket_or_credential_fails_before_any_simulation(minio, script, monkeypatch):
    s3.use_credentials(monkeypatch, minio)

    def reason(location, scenes=4):
        job = dataset_job(location, simulator=script.simulator, scenes_per_task=scenes)
        with pytest.raises(CilError) as caught:
            driver.generate(job, Reporter())
        return caught.value.reason

    with s3_proxy(minio.endpoint_url) as proxy:
        location = minio.location("lab/read-only").model_copy(update={"endpoint_url": proxy.url})
        shard = make_dataset(location, simulator=script.simulator).manifest.shards[0]
        minio.client().delete_object(Bucket="lab", Key=f"read-only/{shard.key}")
        script.set()
        denied = refuse(403, "AccessDenied")
        proxy.otherwise = lambda request: (denied if request.command == "PUT" else forward)(request)
        assert reason(location) is reason(location, scenes=5) is Reason.ACCESS_DENIED
    assert reason(minio.location("nowhere/data")) is Reason.NOT_FOUND
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert reason(minio.location("lab/data")) is Reason.ACCESS_DENIED
    assert script.scenes_started() == []


def test_a_wrong_ray_address_fails_at_once(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(CilError, match=f"can't reach a Ray cluster at {address}"):
            driver.generate(dataset_job(tmp_path / "data"), Reporter(), address)
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("name", "timeout", "reason", "words"),
    [
        ("Hangs", 3, Reason.SIMULATOR_FAILED, "hung while starting"),
        ("Crashes", 600, Reason.WORKER_LOST, "dying while starting.*exit code 3"),
    ],
)
def test_a_simulator_that_never_starts_is_named(
    tmp_path, monkeypatch, name, timeout, reason, words
):
    monkeypatch.setattr(driver, "SLACK_SECONDS", 0)
    simulator = {"name": f"tests.simulators.faulty:{name}"}
    job = dataset_job(tmp_path, simulator=simulator, scene_timeout_seconds=timeout)
    with pytest.raises(CilError, match=words) as caught:
        driver.generate(job, Reporter())
    assert caught.value.reason is reason
    assert not multiprocessing.active_children()
