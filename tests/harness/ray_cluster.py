"""One private Ray for many generators to join, and generators as the processes that they are."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

from cil_runtime.messages.job import DatasetJob, ReportTarget
from cil_runtime.messages.report import REPORT_KEY, Report, parse_report
from cil_runtime.reporting.channels import open_channel

REPOSITORY = Path(__file__).resolve().parents[2]
_SHARED = ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")


@contextmanager
def shared_ray(cpus: int = 4, env: dict[str, str] | None = None):
    """Yields the variables that make a process join. `env` is added to the workers'."""
    with subprocess.Popen(
        [sys.executable, "-m", __name__, str(cpus)],
        cwd=REPOSITORY,
        env=_environment() | (env or {}),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        yield json.loads(next(line for line in holder.stdout if line.startswith(b"{")))
        holder.communicate()


@contextmanager
def private_ray(cpus: int):
    """Start a Ray head that stays on loopback. It changes this process's variables for good."""
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        # Unless this file exists, a head asks the metadata addresses of three clouds where it is.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        os.environ.update(
            HOME=home,
            PYTHONPATH=str(REPOSITORY),
            AWS_EC2_METADATA_DISABLED="true",
            RAY_USAGE_STATS_ENABLED="0",
            RAY_USAGE_STATS_REPORT_URL="",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=secrets.token_hex(32),
            RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO="0",
            RAY_enable_metrics_collection="0",
            # At its default of 15, any other busy process all but stops the simulators.
            RAY_worker_niceness="0",
        )
        # Ray reads some of those as it is imported.
        import ray

        try:
            with chdir(home):
                ray.init(
                    "local",
                    num_cpus=cpus,
                    num_gpus=0,
                    resources={"TPU": 0},
                    include_dashboard=False,
                    object_store_memory=80 * 2**20,
                    _node_ip_address="127.0.0.1",
                    _temp_dir=home,
                )
            yield ray
        finally:
            ray.shutdown()


def _hold(cpus: int) -> None:
    with private_ray(cpus) as ray:
        address = ray.get_runtime_context().gcs_address
        print(
            json.dumps({"RAY_ADDRESS": address} | {n: os.environ[n] for n in _SHARED}), flush=True
        )
        sys.stdin.read()


def _environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    return inherited | {"PYTHONPATH": str(REPOSITORY)}


class Generation:
    """`python -m cil_runtime.generation`, from its start. As a context, it is killed at the end."""

    def __init__(self, job: DatasetJob, env: dict[str, str]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._job = job.model_copy(update={"report": ReportTarget(folder=self._folder.name)})
        self._log = Path(self._folder.name, ".log")
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "cil_runtime.generation"],
                env=_environment() | env | self._job.to_env(),
                stdout=log,
                stderr=log,
            )

    def __enter__(self) -> "Generation":
        return self

    def __exit__(self, *error) -> None:
        self.process.kill()
        self.process.wait()
        print(self.log())
        self._folder.cleanup()

    def log(self) -> str:
        return self._log.read_text()

    def report(self) -> Report | None:
        return parse_report(open_channel(self._job).read().get(REPORT_KEY))

    def wait(self) -> Report:
        code = self.process.wait(600)
        report = self.report()
        assert code == (0 if report.finished else 1)
        return report


def generate(job: DatasetJob, env: dict[str, str]) -> Report:
    with Generation(job, env) as generation:
        return generation.wait()


if __name__ == "__main__":
    _hold(int(sys.argv[1]))
