"""Conditional writes on S3 servers, which differ in the conditions that they honour."""

import logging
import random
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.storage.s3_connection import Connection, delete_object, error_code, status_of

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

log = logging.getLogger(__name__)

SCRATCH_PREFIX = ".cil-"
"""Starts the names of probes and locks, which a store doesn't list."""
# Longer than a read and a write can take with all their retries.
LOCK_LIFETIME = timedelta(minutes=4)
_OTHER_TAG = f'"{"0" * 32}"'


class Conditions(Enum):
    """The form in which a server honours If-Match and If-None-Match on a put."""

    QUOTED = auto()
    UNQUOTED = auto()
    """Ceph's Reef release matches only an ETag without its quotes."""
    NONE = auto()
    """Google Cloud Storage ignores them, and other servers answer "not implemented"."""

    def arguments(self, tag: str | None) -> dict[str, Any]:
        """For a put that replaces the file with this ETag, or with None creates the file."""
        if self is Conditions.NONE:
            return {}
        if tag is None:
            return {"IfNoneMatch": "*"}
        return {"IfMatch": tag.strip('"') if self is Conditions.UNQUOTED else tag}


def probe(s3: "S3Client", bucket: str, prefix: str) -> Conditions:
    """Try each kind of condition on a scratch file. Safe to repeat."""
    key = f"{prefix}{SCRATCH_PREFIX}probe-{uuid.uuid4().hex}"

    def put(conditions: Conditions, tag: str | None) -> str | None:
        try:
            return s3.put_object(Bucket=bucket, Key=key, Body=b"cil", **conditions.arguments(tag))[
                "ETag"
            ]
        except ClientError as error:
            unsupported = error_code(error) in {"InvalidArgument", "InvalidRequest"}
            if unsupported or status_of(error) in {412, 501}:
                return None
            raise

    try:
        tag = put(Conditions.QUOTED, None)
        if tag is None or put(Conditions.QUOTED, None):
            return Conditions.NONE
        for form in (Conditions.QUOTED, Conditions.UNQUOTED):
            if put(form, _OTHER_TAG) is None and put(form, tag):
                return form
        return Conditions.NONE
    finally:
        # A credential that can't delete can still make a dataset.
        with suppress(ClientError):
            delete_object(s3, bucket, key)


@contextmanager
def locked(connection: Connection, bucket: str, key: str) -> Iterator[None]:
    """Keep other writers from `key` on a server that honours no condition.

    Each writer stores a claim and then lists the claims. A listing shows every finished write, so
    of two writers at least one sees the other. That one withdraws and tries again.
    """
    folder, slash, name = key.rpartition("/")
    prefix = f"{folder}{slash}{SCRATCH_PREFIX}lock-{name}-"
    claim = prefix + uuid.uuid4().hex
    action = f"lock s3://{bucket}/{key}"

    def acquire(s3: "S3Client") -> bool:
        s3.put_object(Bucket=bucket, Key=claim, Body=b"")
        listing = s3.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])
        made_at = {item["Key"]: item["LastModified"] for item in listing}
        if claim not in made_at:
            raise CilError(
                Reason.INVALID_SETTINGS,
                f"can't {action}: the server neither honours If-Match and If-None-Match nor lists "
                "a file as soon as it is written, so writers could overwrite each other",
            )
        # Both times are the server's, so the writers' clocks don't matter.
        expiry = made_at.pop(claim) - LOCK_LIFETIME
        for abandoned in [rival for rival, made in made_at.items() if made < expiry]:
            delete_object(s3, bucket, abandoned)
            del made_at[abandoned]
        return not made_at

    def withdraw() -> None:
        connection.request(action, lambda s3: delete_object(s3, bucket, claim))

    try:
        tries = 0
        while not connection.request(action, acquire):
            withdraw()
            tries += 1
            if tries == 10:
                log.warning("waiting to %s; a killed writer's lock lasts %s", action, LOCK_LIFETIME)
            time.sleep(random.uniform(0, min(0.05 * 2**tries, 5)))
        yield
    finally:
        withdraw()
