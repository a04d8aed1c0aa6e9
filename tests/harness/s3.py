"""Real S3 servers, MinIO and SeaweedFS, that listen on one given address and call nobody."""

import json
import os
import random
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from cil_runtime.api.location import Location

ACCESS_KEY = "cil-test"
SECRET_KEY = "cil-test-secret"
REGION = "us-east-1"


@dataclass
class S3Server:
    """A server that can be killed and started again on the same data and address."""

    command: Sequence[str]
    server_env: dict[str, str]
    directory: Path
    endpoint_url: str
    ca_file: str | None = None
    access_key: str = ACCESS_KEY
    secret_key: str = SECRET_KEY
    _process: subprocess.Popen | None = field(default=None, repr=False)

    @property
    def env(self) -> dict[str, str]:
        """What boto3's own credential chain needs."""
        return {
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def location(self, path: str) -> Location:
        """The location of `bucket/prefix`."""
        return Location(uri=f"s3://{path}", endpoint_url=self.endpoint_url, ca_file=self.ca_file)

    def client(self):
        return boto3.client(
            "s3",
            endpoint_url=self.endpoint_url,
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
            region_name=REGION,
            verify=self.ca_file,
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )

    def create_bucket(self, name: str) -> None:
        self.client().create_bucket(Bucket=name)

    def start(self, *, wait: bool = True) -> None:
        """Without `wait` this process needn't have a route to the server."""
        self.directory.mkdir(parents=True, exist_ok=True)
        with (self.directory / "server.log").open("ab") as log:
            self._process = subprocess.Popen(
                self.command,
                env={"PATH": os.environ["PATH"], "HOME": str(self.directory), **self.server_env},
                cwd=self.directory,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        if wait:
            self._wait_until_ready()

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def _wait_until_ready(self) -> None:
        client = self.client()
        deadline = time.monotonic() + 180
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                client.list_buckets()
                return
            except (BotoCoreError, ClientError):
                time.sleep(0.2)
        log = (self.directory / "server.log").read_text(errors="replace")
        raise RuntimeError(f"{self.endpoint_url} did not come up:\n{log[-3000:]}")


def free_ports(count: int) -> list[int]:
    """Ports below the ephemeral range, which no outgoing connection will take meanwhile."""
    ports = []
    with ExitStack() as held:
        while len(ports) < count:
            candidate = held.enter_context(socket.socket())
            try:
                candidate.bind(("127.0.0.1", random.SystemRandom().randrange(20_000, 30_000)))
            except OSError:
                continue
            ports.append(candidate.getsockname()[1])
    return ports


@contextmanager
def _running(server: S3Server, *, wait: bool = True) -> Iterator[S3Server]:
    try:
        server.start(wait=wait)
        yield server
    finally:
        server.kill()


def minio(
    directory: Path,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    launcher: Sequence[str] = (),
    wait: bool = True,
    tls: bool = False,
):
    """MinIO as a context manager. `launcher` prefixes the command, to enter a namespace.

    With `tls` it serves the self-signed `certs/public.crt` and `certs/private.key` of `directory`.
    """
    address = f"{host}:{port or free_ports(1)[0]}"
    certs = directory / "certs"
    command = [*launcher, "minio", "server", "--quiet", f"--address={address}"]
    command += [f"--certs-dir={certs}", str(directory / "data")]
    settings = {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        # Otherwise it refuses a data folder on the root disk.
        "MINIO_CI_CD": "1",
    }
    url = f"{'https' if tls else 'http'}://{address}"
    ca_file = str(certs / "public.crt") if tls else None
    return _running(S3Server(command, settings, directory, url, ca_file), wait=wait)


def seaweedfs(directory: Path):
    """SeaweedFS as a context manager. By default it would listen on the machine's own address."""
    (directory / "data").mkdir(parents=True, exist_ok=True)
    identity = {
        "name": "test",
        "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *("weed", f"-logdir={directory}", "server", "-dir=data", "-s3", "-s3.config=s3.json"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0"),
        *("-master.telemetry=false", "-master.telemetry.url=", "-master.peers=none"),
        *("-master.volumeSizeLimitMB=256", "-volume.max=64", "-volume.minFreeSpace=100MiB"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    return _running(S3Server(command, {}, directory, f"http://127.0.0.1:{ports['s3.port']}"))


def use_credentials(monkeypatch, server: S3Server) -> None:
    """Make `server`'s the only credentials that boto3's own chain finds."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    files = {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
    for name, value in (server.env | files).items():
        monkeypatch.setenv(name, value)
