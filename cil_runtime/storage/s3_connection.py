"""Requests to an S3 server: repeated while a failure may pass, and classified when it won't.

botocore's own retries are off. They miss a body that is cut short and a race between writers, as
`benchmarks/own_plumbing.py` shows, and have no time limit, which a lock's lifetime depends on.
"""

import base64
import hashlib
import itertools
import os
import random
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

import boto3
from botocore import exceptions
from botocore.config import Config
from botocore.retries import standard
from urllib3.exceptions import HTTPError

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location, secret_env_prefix

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

T = TypeVar("T")

# Long enough for a server's restart, short enough that a wrong endpoint is soon reported.
PATIENCE_SECONDS = 15.0
_FEWEST_TRIES = 3

_BROKEN_TRANSFER = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    # botocore translates only some of the failures that can strike in mid-body.
    HTTPError,
)
_NO_CREDENTIALS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.SSOError,
    exceptions.TokenRetrievalError,
)
_BOTOCORE_RETRIES = standard.OrRetryChecker(
    [standard.TransientRetryableChecker(), standard.ThrottledRetryableChecker()]
)
# A race with another writer, a body garbled on its way, and a login that STS couldn't check.
_PASSING_CODES = {
    "BadDigest",
    "ConditionalRequestConflict",
    "IDPCommunicationError",
    "IncompleteBody",
    "OperationAborted",
    "XAmzContentSHA256Mismatch",
}
_DENIED_CODES = {"ExpiredToken", "InvalidToken", "InvalidIdentityToken"}


def error_code(error: exceptions.ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def status_of(error: exceptions.ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def delete_object(s3: "S3Client", bucket: str, key: str) -> None:
    try:
        s3.delete_object(Bucket=bucket, Key=key)
    except exceptions.ClientError as error:
        # Unlike AWS, Google Cloud Storage answers 404 when the file is gone already.
        if status_of(error) != 404 or error_code(error) == "NoSuchBucket":
            raise


class Connection:
    """One client, made on first use."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._client: S3Client | None = None
        self._lock = threading.Lock()
        self.retries = 0

    def request(self, action: str, call: Callable[["S3Client"], T]) -> T:
        """Run `call`, which must be safe to repeat. `action` completes the words "can't ..."."""
        give_up = time.monotonic() + PATIENCE_SECONDS
        tries = itertools.count(1)
        while True:
            try:
                return call(self._connect())
            except (exceptions.BotoCoreError, exceptions.ClientError, HTTPError) as error:
                reason, cause = _classify(error)
                tried = next(tries)
                if not reason.retryable or (tried >= _FEWEST_TRIES and time.monotonic() > give_up):
                    raise CilError(reason, f"can't {action}: {cause}") from error
            with self._lock:
                self.retries += 1
            time.sleep(random.uniform(0.5, 1) * min(0.025 * 2**tried, 3))

    def _connect(self) -> "S3Client":
        with self._lock:
            if self._client is None:
                self._client = _build_client(self._location)
            return self._client


def _build_client(location: Location) -> "S3Client":
    if location.ca_file and not Path(location.ca_file).is_file():
        raise CilError(Reason.INVALID_SETTINGS, f"caFile {location.ca_file} does not exist")
    session = boto3.Session(
        **_credentials(location.credentials_secret), region_name=location.region
    )
    config = Config(
        connect_timeout=5,
        read_timeout=30,
        retries={"mode": "standard", "total_max_attempts": 1},
        # Many compatible stores refuse checksum trailers. All of them take Content-MD5.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        s3={"addressing_style": style} if (style := location.addressing_style) != "auto" else None,
        max_pool_connections=16,
    )
    try:
        client = session.client(
            "s3", endpoint_url=location.endpoint_url, verify=location.ca_file, config=config
        )
        # botocore reads the port only when it makes a request.
        _ = urlsplit(client.meta.endpoint_url).port
    except exceptions.BotoCoreError:
        raise
    except ValueError as error:
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"endpointUrl: {error} (a host name takes only letters, digits, '-' and '.', and a "
            "port is a number up to 65535)",
        ) from error
    for operation in ("PutObject", "UploadPart"):
        client.meta.events.register(f"provide-client-params.s3.{operation}", _add_content_md5)
    return client


def _add_content_md5(params: dict[str, Any], **_: Any) -> None:
    """A bucket with Object Lock refuses a body that has no checksum."""
    body = params["Body"]
    digest = hashlib.md5(usedforsecurity=False)
    if isinstance(body, bytes):
        digest.update(body)
    else:
        start = body.tell()
        while block := body.read(2**20):
            digest.update(block)
        body.seek(start)
    params["ContentMD5"] = base64.b64encode(digest.digest()).decode()


def _credentials(secret: str | None) -> dict[str, Any]:
    """Arguments for a session. A named Secret must serve, or boto3 would use another identity."""
    if secret is None:
        return {}
    found = {}
    for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        # A Secret made from a file often ends in a newline, which no credential contains.
        if value := os.environ.get(secret_env_prefix(secret) + key, "").strip():
            found[key.lower()] = value
        elif key != "AWS_SESSION_TOKEN":
            raise CilError(
                Reason.ACCESS_DENIED,
                f"credentialsSecret: the Secret {secret!r} has no key {key}, or it is empty",
            )
    return found


def _classify(error: Exception) -> tuple[Reason, str]:
    if isinstance(error, exceptions.ClientError):
        return _classify_response(error)
    if isinstance(error, _NO_CREDENTIALS):
        return Reason.ACCESS_DENIED, f"{error}; set credentialsSecret or the AWS_* variables"
    if isinstance(error, exceptions.SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error):
        return Reason.INVALID_SETTINGS, f"{error}; name the server's authority in caFile"
    if isinstance(error, (*_BROKEN_TRANSFER, exceptions.CredentialRetrievalError)):
        return Reason.STORAGE_UNAVAILABLE, str(error)
    return Reason.INVALID_SETTINGS, str(error)


def _classify_response(error: exceptions.ClientError) -> tuple[Reason, str]:
    code, status = error_code(error), status_of(error)
    cause = f"{code}: {error.response.get('Error', {}).get('Message', '')}"
    response = standard.RetryContext(1, parsed_response=error.response)
    passing_status = status in {408, 429} or (status >= 500 and status != 501)
    if _BOTOCORE_RETRIES.is_retryable(response) or code in _PASSING_CODES or passing_status:
        return Reason.STORAGE_UNAVAILABLE, cause
    if code in _DENIED_CODES or status in {401, 403}:
        return Reason.ACCESS_DENIED, f"{cause} (check the credentials and their permissions)"
    if status == 404:
        return Reason.NOT_FOUND, f"{cause} (check the bucket and endpointUrl)"
    return Reason.INVALID_SETTINGS, cause
