"""S3 as people have it: unreliable, particular about requests, and behind many kinds of login."""

import random
import subprocess
import uuid

import pytest
from botocore.response import StreamingBody
from urllib3.exceptions import SSLError

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location, secret_env_prefix
from cil_runtime.datasets import open_dataset
from cil_runtime.datasets.shards import check_shards
from cil_runtime.storage import Conflict, open_store, s3_connection
from tests.harness import s3
from tests.harness.datasets import dataset_job, generate_here, make_dataset
from tests.harness.s3_proxy import (
    cut_after,
    cut_before,
    cut_body,
    forward,
    refuse,
    refuse_checksums,
    s3_proxy,
)

pytestmark = pytest.mark.s3

PASSING = {
    "500": refuse(500, "InternalError"),
    "503": refuse(503, "SlowDown"),
    "409": refuse(409, "ConditionalRequestConflict"),
    "throttled": refuse(400, "ThrottlingException"),
    "over a limit": refuse(400, "RequestLimitExceeded"),
    "no identity provider": refuse(400, "IDPCommunicationError"),
    "cut before": cut_before,
    "cut after": cut_after,
}


@pytest.fixture
def proxy(minio, monkeypatch):
    s3.use_credentials(monkeypatch, minio)
    with s3_proxy(minio.endpoint_url) as proxy:
        yield proxy


@pytest.fixture
def location(proxy):
    return Location(uri=f"s3://lab/{uuid.uuid4().hex}", endpoint_url=proxy.url)


@pytest.fixture
def store(location):
    return open_store(location)


@pytest.fixture
def probed(store):
    """The store has made its probe, so a script's faults meet the test's own requests."""
    store.write_if("first", b"", None)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(s3_connection, "PATIENCE_SECONDS", 0)


def failure(call):
    with pytest.raises(CilError) as caught:
        call()
    return caught.value


def test_passing_failures_are_ridden_out(store, probed, proxy):
    for number, fault in enumerate(PASSING.values()):
        key = f"file{number}"
        proxy.script.extend([fault, forward] * 3)
        store.write(key, b"1")
        tag = store.read_tagged(key).tag
        assert key in [entry.key for entry in store.list()]
        proxy.script.append(fault)
        assert store.write_if(key, b"2", tag) == store.read_tagged(key).tag
        assert store.read(key) == b"2"
    assert store.retries == 4 * len(PASSING)


def test_a_body_cut_short_is_read_again(store, proxy):
    store.write("file", b"x" * 100_000)
    proxy.script.append(cut_body)
    assert store.read("file") == b"x" * 100_000


def test_a_409_that_the_rival_won_is_a_conflict(store, probed, proxy):
    store.write("pointer", b"theirs")
    proxy.script.append(PASSING["409"])
    with pytest.raises(Conflict):
        store.write_if("pointer", b"ours", None)


def test_replacing_a_file_that_has_gone_is_a_conflict(store, probed, proxy):
    """AWS answers 404 here. MinIO would create the file."""
    proxy.script.append(refuse(404, "NoSuchKey"))
    with pytest.raises(Conflict):
        store.write_if("pointer", b"ours", '"an old tag"')


@pytest.mark.parametrize("exists", [False, True])
def test_refusals_that_no_rival_explains_are_not_taken_for_one(store, probed, proxy, exists):
    tag = store.write_if("pointer", b"old", None) if exists else None
    refusal = refuse(412, "PreconditionFailed")
    proxy.script.append(refusal)
    store.write_if("other", b"one refusal may be a race", None)
    proxy.otherwise = lambda request: (refusal if request.command == "PUT" else forward)(request)
    for data in (b"old", b"new"):
        with pytest.raises(CilError, match="must support If-Match") as caught:
            store.write_if("pointer", data, tag)
        assert caught.value.reason is Reason.INVALID_SETTINGS


def test_a_tls_failure_in_mid_body_is_read_again(store, monkeypatch):
    store.write("file", b"1")
    failures = [SSLError("decryption failed or bad record mac")]
    read = StreamingBody.read

    def flaky(body):
        if failures:
            raise failures.pop()
        return read(body)

    monkeypatch.setattr(StreamingBody, "read", flaky)
    assert (store.read("file"), store.retries) == (b"1", 1)


@pytest.mark.parametrize("url", ["http://my_minio:9000", "http://127.0.0.1:99999"])
def test_an_endpoint_that_botocore_cannot_use_is_named(location, proxy, monkeypatch, url):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    error = failure(open_store(location.model_copy(update={"endpoint_url": url})).check_access)
    assert (error.reason, "endpointUrl" in error.message) == (Reason.INVALID_SETTINGS, True)


def test_a_shard_that_decays_under_its_etag_is_found_and_repaired(location, proxy):
    dataset = make_dataset(location)
    shard = dataset.manifest.shards[0]
    rewritten = []

    def decayed(request):
        status, headers, body = request.upstream()
        if shard.key in request.path and request.command == "PUT":
            rewritten.append(request)
        damaged = shard.key in request.path and not rewritten
        request.answer(status, headers, body[::-1] if damaged else body)

    proxy.otherwise = decayed
    assert "run the dataset again" in failure(lambda: dataset.fetch_shard(shard)).message
    generate_here(dataset_job(location))
    assert open_dataset(location).manifest == dataset.manifest
    assert len(rewritten) == 1
    assert dataset.fetch_shard(shard)


def test_a_store_that_refuses_checksums_works(store, proxy, monkeypatch):
    monkeypatch.setattr("cil_runtime.storage.s3.PART_SIZE", 5 * 2**20)
    proxy.otherwise = refuse_checksums
    store.write_if("small", b"1", None)
    store.write("large", bytes(6 * 2**20))
    assert store.read("large") == bytes(6 * 2**20)
    store.delete("large")
    assert [entry.key for entry in store.list()] == ["small"]


def test_a_bucket_with_object_lock_gets_a_checksum_with_each_body(location, proxy, monkeypatch):
    def object_lock(request):
        unchecked = request.command == "PUT" and "Content-MD5" not in request.headers
        (refuse(400, "InvalidRequest") if unchecked else forward)(request)

    monkeypatch.setattr("cil_runtime.storage.s3.PART_SIZE", 5 * 2**20)
    proxy.otherwise = object_lock
    store = make_dataset(location).store
    store.write("large", data := random.Random(0).randbytes(6 * 2**20))
    assert store.read("large") == data


def test_a_failed_multipart_upload_leaves_nothing(store, proxy, minio, impatient, monkeypatch):
    monkeypatch.setattr("cil_runtime.storage.s3.PART_SIZE", 5 * 2**20)
    store.write("large", b"old")
    proxy.otherwise = lambda r: (PASSING["500"] if "partNumber=2" in r.path else forward)(r)
    error = failure(lambda: store.write("large", bytes(6 * 2**20)))
    assert error.reason is Reason.STORAGE_UNAVAILABLE
    assert store.read("large") == b"old"
    assert not minio.client().list_multipart_uploads(Bucket="lab").get("Uploads")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (PASSING["500"], Reason.STORAGE_UNAVAILABLE),
        (cut_before, Reason.STORAGE_UNAVAILABLE),
        (refuse(403, "AccessDenied"), Reason.ACCESS_DENIED),
    ],
)
def test_a_failed_read_never_passes_for_an_empty_prefix(location, proxy, impatient, fault, reason):
    before = make_dataset(location).manifest
    proxy.seen.clear()
    proxy.otherwise = lambda request: (fault if "manifest" in request.path else forward)(request)
    assert failure(lambda: make_dataset(location, k=3)).reason is reason
    assert {method for method, _ in proxy.seen} == {"GET"}
    proxy.otherwise = forward
    assert open_dataset(location).manifest == before


def test_a_resume_downloads_each_shard_once(location, store, proxy):
    shards = make_dataset(location).manifest.shards
    proxy.seen.clear()
    assert all(intact for _, intact in check_shards(store, shards))
    assert len(proxy.seen) == len(shards)


def test_a_wrong_bucket_or_credential_fails_at_once(location, proxy, monkeypatch):
    nowhere = open_store(location.model_copy(update={"uri": "s3://nowhere/x"}))
    for call in (nowhere.check_access, lambda: nowhere.read_tagged("manifest.json")):
        error = failure(call)
        assert (error.reason, "NoSuchBucket" in error.message) == (Reason.NOT_FOUND, True)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    error = failure(open_store(location).check_access)
    assert error.reason is Reason.ACCESS_DENIED
    assert "not-the-secret" not in error.message
    assert len(proxy.seen) == 3, "none of these is worth a retry"
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    error = failure(open_store(location).check_access)
    assert (error.reason, "credentialsSecret" in error.message) == (Reason.ACCESS_DENIED, True)


def test_each_location_uses_its_own_secret(location, minio, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "someone else's")
    monkeypatch.setenv(secret_env_prefix("lab") + "AWS_ACCESS_KEY_ID", minio.access_key)
    monkeypatch.setenv(secret_env_prefix("lab") + "AWS_SECRET_ACCESS_KEY", f"{minio.secret_key}\n")
    open_store(location.model_copy(update={"credentials_secret": "lab"})).check_access()
    assert failure(open_store(location).check_access).reason is Reason.ACCESS_DENIED


@pytest.mark.parametrize(
    ("key", "lacking"),
    [("accessKey", "AWS_ACCESS_KEY_ID"), ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")],
)
def test_a_secret_without_its_keys_never_falls_back(location, proxy, monkeypatch, key, lacking):
    monkeypatch.setenv(secret_env_prefix("lab") + key, "mine")
    store = open_store(location.model_copy(update={"credentials_secret": "lab"}))
    error = failure(store.check_access)
    assert (error.reason, proxy.seen) == (Reason.ACCESS_DENIED, [])
    assert f"the Secret 'lab' has no key {lacking}" in error.message


def test_workload_identity_is_exchanged_for_credentials(store, proxy, minio, tmp_path, monkeypatch):
    """The proxy stands in for STS, and hands out the real server's keys."""
    (tmp_path / "token").write_text("projected-token")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/cil")
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", proxy.url)
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    asked = []

    def sts(request):
        asked.append(request.body)
        answer = (
            "<Response><AssumeRoleWithWebIdentityResult><Credentials>"
            f"<AccessKeyId>{minio.access_key}</AccessKeyId>"
            f"<SecretAccessKey>{minio.secret_key}</SecretAccessKey><SessionToken></SessionToken>"
            "<Expiration>2999-01-01T00:00:00Z</Expiration>"
            "</Credentials></AssumeRoleWithWebIdentityResult></Response>"
        )
        request.answer(200, {}, answer.encode())

    proxy.script.append(sts)
    store.write("file", b"1")
    assert store.read("file") == b"1"
    assert b"WebIdentityToken=projected-token" in asked[0]


@pytest.mark.parametrize(
    ("style", "url"),
    [("path", "http://s3.cil.test/lab/x/file"), ("virtual", "http://lab.s3.cil.test/x/file")],
)
def test_the_addressing_style_shapes_the_url(proxy, monkeypatch, style, url):
    # Through an HTTP proxy the host name is never looked up.
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    proxy.otherwise = refuse(404, "NoSuchKey")
    location = Location(uri="s3://lab/x", endpoint_url="http://s3.cil.test", addressing_style=style)
    assert open_store(location).read_tagged("file") is None
    assert proxy.seen == [("GET", url)]


def test_a_private_authority_is_trusted_only_when_named(tmp_path, monkeypatch):
    (tmp_path / "certs").mkdir()
    certificate = "req -x509 -newkey rsa:2048 -nodes -keyout private.key -out public.crt -subj"
    subprocess.run(
        ["openssl", *certificate.split(), "/CN=s3", "-addext", "subjectAltName=IP:127.0.0.1"],
        cwd=tmp_path / "certs",
        check=True,
        capture_output=True,
    )
    with s3.minio(tmp_path, tls=True) as server:
        server.create_bucket("lab")
        s3.use_credentials(monkeypatch, server)
        location = server.location("lab")
        open_store(location).write("file", b"1")
        assert open_store(location).read("file") == b"1"
        for ca_file in (None, str(tmp_path / "misspelt.crt")):
            store = open_store(location.model_copy(update={"ca_file": ca_file}))
            error = failure(store.check_access)
            assert (error.reason, "caFile" in error.message) == (Reason.INVALID_SETTINGS, True)
