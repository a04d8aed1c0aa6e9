"""A store under an S3 prefix, on AWS or any compatible server."""

import io
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from boto3.s3.transfer import TransferConfig
from botocore.exceptions import ClientError

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.storage.s3_conditions import SCRATCH_PREFIX, Conditions, locked, probe
from cil_runtime.storage.s3_connection import Connection, delete_object, error_code
from cil_runtime.storage.store import Entry, Store, Tagged

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

PART_SIZE = 32 * 2**20
# Another writer's unfinished write can cause one refusal, but not several in a row.
_UNEXPLAINED_REFUSALS = 3


class S3Store(Store):
    """Stores made with `child` share one connection."""

    def __init__(self, connection: Connection, bucket: str, prefix: str) -> None:
        self._connection = connection
        self._bucket = bucket
        self.uri = f"s3://{bucket}/{prefix}".rstrip("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._conditions: Conditions | None = None
        self._probing = threading.Lock()

    @classmethod
    def connect(cls, location: Location) -> "S3Store":
        bucket, _, prefix = location.uri.removeprefix("s3://").partition("/")
        return cls(Connection(location), bucket, prefix.strip("/"))

    @property
    def retries(self) -> int:
        return self._connection.retries

    def child(self, folder: str) -> Store:
        child = S3Store(self._connection, self._bucket, self._prefix + folder.strip("/"))
        child._conditions = self._conditions
        return child

    def check_access(self) -> None:
        self._connection.request(
            f"list {self.uri}",
            lambda s3: s3.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1),
        )

    def read_tagged(self, key: str) -> Tagged | None:
        def get(s3: "S3Client") -> Tagged | None:
            try:
                response = s3.get_object(Bucket=self._bucket, Key=self._prefix + key)
            except s3.exceptions.NoSuchKey:
                return None
            return Tagged(response["Body"].read(), response["ETag"])

        return self._connection.request(f"read {self.url(key)}", get)

    def write(self, key: str, data: bytes) -> None:
        self._upload(key, lambda: io.BytesIO(data), len(data))

    def write_file(self, key: str, source: Path) -> None:
        self._upload(key, lambda: source.open("rb"), source.stat().st_size)

    def _upload(self, key: str, open_source: Callable[[], BinaryIO], size: int) -> None:
        def put(s3: "S3Client") -> None:
            with open_source() as source:
                if size <= PART_SIZE:
                    s3.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=source.read())
                    return
                parts = TransferConfig(multipart_threshold=PART_SIZE, multipart_chunksize=PART_SIZE)
                s3.upload_fileobj(source, self._bucket, self._prefix + key, Config=parts)

        self._connection.request(f"write {self.url(key)}", put)

    @contextmanager
    def local_copy(self, key: str) -> Iterator[Path | None]:
        def get(s3: "S3Client") -> Path | None:
            try:
                response = s3.get_object(Bucket=self._bucket, Key=self._prefix + key)
            except s3.exceptions.NoSuchKey:
                return None
            with path.open("wb") as file:
                shutil.copyfileobj(response["Body"], file)
            return path

        with tempfile.TemporaryDirectory(prefix="cil-") as folder:
            path = Path(folder, "download")
            yield self._connection.request(f"read {self.url(key)}", get)

    def write_if(self, key: str, data: bytes, tag: str | None) -> str:
        conditions = self._probe_once()
        condition = conditions.arguments(tag)

        def put(s3: "S3Client") -> str | None:
            try:
                return s3.put_object(
                    Bucket=self._bucket, Key=self._prefix + key, Body=data, **condition
                )["ETag"]
            except ClientError as error:
                if error_code(error) in {"PreconditionFailed", "NoSuchKey"}:
                    return None
                raise

        action = f"write {self.url(key)}"
        for _ in range(_UNEXPLAINED_REFUSALS):
            if conditions is Conditions.NONE:
                with locked(self._connection, self._bucket, self._prefix + key):
                    written = self._compare(key, data, tag) or self._connection.request(action, put)
            else:
                written = self._connection.request(action, put) or self._compare(key, data, tag)
            if written:
                return written
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"can't write {self.url(key)}: the server keeps refusing a conditional write whose "
            "condition holds. It, and any proxy before it, must support If-Match and If-None-Match",
        )

    def _probe_once(self) -> Conditions:
        with self._probing:
            if self._conditions is None:
                self._conditions = self._connection.request(
                    f"write to {self.uri}", lambda s3: probe(s3, self._bucket, self._prefix)
                )
            return self._conditions

    def list(self, folder: str = "") -> Iterator[Entry]:
        prefix = self._prefix + (f"{folder.rstrip('/')}/" if folder else "")
        arguments: dict[str, Any] = {"Bucket": self._bucket, "Prefix": prefix}
        # By hand, because a paginator can't go on from a page that failed.
        while True:
            page = self._connection.request(
                f"list s3://{self._bucket}/{prefix}", lambda s3: s3.list_objects_v2(**arguments)
            )
            for item in page.get("Contents", []):
                # Consoles mark a folder with an empty object whose key ends in a slash.
                name = item["Key"].rpartition("/")[2]
                if name and not name.startswith(SCRATCH_PREFIX):
                    yield Entry(item["Key"].removeprefix(self._prefix), item["Size"])
            if not page["IsTruncated"]:
                return
            arguments["ContinuationToken"] = page["NextContinuationToken"]

    def delete(self, key: str) -> None:
        self._connection.request(
            f"delete {self.url(key)}",
            lambda s3: delete_object(s3, self._bucket, self._prefix + key),
        )
