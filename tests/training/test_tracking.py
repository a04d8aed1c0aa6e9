"""Live curves, in a real MLflow server and in W&B's own offline files."""

import json
import os
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress
from threading import Event
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from pydantic import ValidationError

from cil_runtime.api.errors import CilError
from cil_runtime.api.tracking import TrackingSettings
from cil_runtime.ranks import Ranks
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.runs.curves import Point, read_curves
from cil_runtime.storage import open_store
from cil_runtime.tracking import live
from cil_runtime.tracking.clients import Mlflow, Wandb
from cil_runtime.training.trainer import train
from tests.harness.datasets import make_dataset
from tests.harness.s3 import free_ports
from tests.harness.training import train_here, training_job


@pytest.fixture
def job_with(tmp_path):
    make_dataset(tmp_path / "data")
    spec = {"steps": 30, "evaluation": {"episodes_per_task": 2}}
    return lambda name, **more: training_job(tmp_path / name, tmp_path / "data", **spec, **more)


class Server:
    def __init__(self, folder):
        [port] = free_ports(1)
        self.uri, self._folder, self._port, self._process = (
            f"http://127.0.0.1:{port}",
            folder,
            port,
            None,
        )

    def start(self):
        self._process = subprocess.Popen(
            [
                *("peer-python", "-m", "mlflow", "server", "--workers=1", "--host=127.0.0.1"),
                *(
                    f"--port={self._port}",
                    f"--backend-store-uri=sqlite:///{self._folder}/mlflow.db",
                ),
            ],
            cwd=self._folder,
            env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
            process_group=0,
        )

    @property
    def alive(self):
        return self._process is None or self._process.poll() is None

    def stop(self):
        if self._process and self.alive:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def ask(self, path, body=None):
        data, headers = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.uri}/api/2.0/mlflow/{path}", data, headers)
        with urllib.request.urlopen(request) as response:
            return json.load(response)

    def runs(self):
        found = self.ask("experiments/get-by-name?experiment_name=it%27s")["experiment"]
        return self.ask("runs/search", {"experiment_ids": [found["experiment_id"]]})["runs"]

    def curve(self, tag):
        run = self.runs()[0]["info"]["run_id"]
        points = self.ask(f"metrics/get-history?run_id={run}&metric_key={tag}")["metrics"]
        return sorted((int(point["step"]), point["value"]) for point in points)


@pytest.mark.peers
def test_mlflow_gets_the_curves_live_after_an_outage_and_across_attempts(job_with, tmp_path, capfd):
    server, seen = Server(tmp_path), []
    job = job_with("run", tracking={"mlflow": {"uri": server.uri, "experiment": "it's"}})

    def wait_for(find):
        deadline = time.monotonic() + 300
        while time.monotonic() < deadline:
            with suppress(OSError, KeyError):
                if found := find():
                    return found
            assert server.alive
            time.sleep(0.2)
        raise TimeoutError

    class Watching(Reporter):
        def progress(self, stage, done, total):
            if (stage, done) == ("training", 15):
                wait_for(lambda: "can't log to mlflow" in capfd.readouterr().err)
                server.start()
                seen.extend(wait_for(lambda: server.curve("training/loss")))
                assert server.runs()[0]["info"]["status"] == "RUNNING"
                stop.set()

    stop = Event()
    try:
        with pytest.raises(CilError, match="step 16 is checkpointed"):
            train(job, Watching(), Ranks(), stop)
        assert [step for step, _ in seen] == [10]
        train_here(job)
        stored = read_curves(open_store(job.spec.storage))
        assert {"training/loss", "validation/loss", "evaluation/success_rate"} <= stored.keys()
        for tag, points in stored.items():
            assert server.curve(tag) == [(step, pytest.approx(value)) for step, value in points]
        [run] = server.runs()
        assert (run["info"]["status"], run["info"]["run_name"]) == ("FINISHED", "test")
        assert {"key": "sampler.lanes", "value": "3"} in run["data"]["params"]
    finally:
        server.stop()


@pytest.mark.slow
def test_mlflow_takes_a_loss_of_any_name_and_outlives_a_deleted_run(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    from mlflow import MlflowClient

    uri = tmp_path.as_uri()
    settings = TrackingSettings.model_construct(mlflow=SimpleNamespace(uri=uri, experiment="e"))
    run = live.TrackedRun.model_construct(
        settings=settings, key="k", name="n", uri="u", parameters={}
    )
    names = {"loss/actor": "loss/actor", "loss/kl(z)": "loss/kl_z_", "loss/a//..": "loss/a/_/_"}
    values = {name: float(number) for number, name in enumerate(names)}
    Mlflow(run).send([Point(step=1, values=values)])
    client = MlflowClient(uri)
    [logged] = client.search_runs([client.get_experiment_by_name("e").experiment_id])
    assert logged.data.metrics == {names[name]: value for name, value in values.items()}

    client.delete_run(logged.info.run_id)
    Mlflow(run).send([Point(step=2, values={"loss": 1.0})])
    [successor] = client.search_runs([logged.info.experiment_id])
    assert successor.data.metrics == {"loss": 1.0}


@pytest.mark.slow
def test_a_deleted_wandb_run_goes_on_under_another_id(monkeypatch):
    """The refusals are those that wandb 0.32 makes of a server's 409 and 410."""
    import wandb

    refusals = {
        "k": "HTTP 409: run k was previously created and deleted; try a new run id",
        "k-2": "run ID k-2 is in use",
        "k-3": "Timed out",
    }
    init = Mock(side_effect=lambda id, **_: refuse(id) if id in refusals else Mock())

    def refuse(id):
        raise wandb.errors.CommError(refusals[id])

    monkeypatch.setattr(wandb, "init", init)
    settings = TrackingSettings(wandb={"project": "ours"})
    run = live.TrackedRun(settings=settings, key="k", name="n", uri="u", parameters={})
    with pytest.raises(wandb.errors.CommError, match="Timed out"):
        Wandb(run)
    del refusals["k-3"]
    Wandb(run)
    assert [call.kwargs["id"] for call in init.call_args_list] == ["k", "k-2", "k-3"] * 2


@pytest.mark.slow
def test_wandb_gets_the_curves(job_with, tmp_path, monkeypatch):
    from wandb.proto.wandb_internal_pb2 import Record

    for variable in ("WANDB_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    [port] = free_ports(1)
    job = job_with(
        "run", tracking={"wandb": {"project": "ours", "uri": f"http://127.0.0.1:{port}"}}
    )
    train_here(job)
    # After a header, each record has a checksum, a length and a type. All fit in the first block.
    [path] = tmp_path.glob("wandb/offline-run-*/*.wandb")
    data, records = path.read_bytes()[7:], []
    while data:
        end = 7 + int.from_bytes(data[4:6], "little")
        records.append(Record.FromString(data[7:end]))
        data = data[end:]
    rows = [
        {
            (item.key or item.nested_key[0]): json.loads(item.value_json)
            for item in each.history.item
        }
        for each in records
    ]
    for tag, points in read_curves(open_store(job.spec.storage)).items():
        found = [(row["step"], row[tag]) for row in rows if tag in row]
        assert found == [(step, pytest.approx(value)) for step, value in points]
    assert {each.run.project for each in records if each.HasField("run")} == {"ours"}


@pytest.mark.slow
def test_trackers_that_never_answer_change_nothing(job_with, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(live, "FINISH_SECONDS", 1)
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    monkeypatch.setenv("WANDB_DIR", str(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        place = {"uri": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        tracked = train_here(job_with("tracked", tracking={"mlflow": place, "wandb": place}))
    assert caplog.text.count("didn't take the last points in time") == 2
    assert tracked.training.weights_digest == train_here(job_with("plain")).training.weights_digest


@pytest.mark.parametrize("uri", ["https://me:secret@host", "https://host/?token=secret"])
def test_an_address_with_a_credential_is_refused(uri, tmp_path):
    with pytest.raises(ValidationError, match="no credentials"):
        training_job(tmp_path, tmp_path, tracking={"mlflow": {"uri": uri}})
