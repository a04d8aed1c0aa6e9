"""Servers that don't honour conditions as AWS does, imitated by a proxy in front of MinIO."""

import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.datasets.integrity import find_damage
from cil_runtime.storage import Conflict, open_store
from tests.harness import s3
from tests.harness.datasets import make_dataset
from tests.harness.s3_proxy import (
    cut_after,
    forward,
    refuse_conditions,
    refuse_quoted_tags,
    s3_proxy,
    without_conditions,
)

pytestmark = pytest.mark.s3


@pytest.fixture
def proxy(minio, monkeypatch):
    s3.use_credentials(monkeypatch, minio)
    with s3_proxy(minio.endpoint_url) as proxy:
        yield proxy


@pytest.fixture
def location(proxy):
    return Location(uri=f"s3://lab/{uuid.uuid4().hex}", endpoint_url=proxy.url)


@pytest.fixture(params=["aws", "ceph", "gcs", "not implemented"])
def kind(request, proxy, minio):
    proxy.otherwise = {
        "aws": forward,
        "ceph": refuse_quoted_tags,
        "gcs": without_conditions(minio),
        "not implemented": refuse_conditions,
    }[request.param]
    return request.param


def on_the_server(minio, location):
    prefix = location.uri.removeprefix("s3://lab/") + "/"
    listing = minio.client().list_objects_v2(Bucket="lab", Prefix=prefix)
    return [item["Key"].removeprefix(prefix) for item in listing.get("Contents", [])]


def test_each_race_has_one_winner(kind, location, proxy, minio):
    start = threading.Barrier(3)

    def race(store, data, tag):
        start.wait()
        try:
            return data, store.write_if("pointer", data, tag)
        except Conflict:
            return None

    stores, tag = [open_store(location) for _ in range(3)], None
    with ThreadPoolExecutor(3) as pool:
        for lap in range(3):
            entries = [f"{lap}/{runner}".encode() for runner in range(3)]
            (winner,) = filter(None, pool.map(race, stores, entries, [tag] * 3))
            assert stores[0].read_tagged("pointer") == winner
            tag = winner[1]
    assert on_the_server(minio, location) == ["pointer"]
    assert len({path for _, path in proxy.seen if "probe" in path}) == len(stores)
    assert any("lock" in path for _, path in proxy.seen) == (kind not in {"aws", "ceph"})


def test_a_dataset_is_made_and_grows(kind, location):
    make_dataset(location, scenes_per_task=1)
    dataset = make_dataset(location, scenes_per_task=2)
    dataset.store.delete("never there")
    assert (dataset.manifest.version, list(find_damage(dataset))) == (2, [])


@pytest.mark.parametrize("answers", range(4))
def test_a_lost_answer_does_not_mislead_the_probe(location, proxy, answers):
    proxy.script.extend([*[forward] * answers, cut_after])
    open_store(location).write_if("pointer", b"1", None)
    assert not any("lock" in path for _, path in proxy.seen)


def test_a_killed_writers_lock_expires(location, proxy, minio, monkeypatch):
    monkeypatch.setattr("cil_runtime.storage.s3_conditions.LOCK_LIFETIME", timedelta(seconds=1))
    proxy.otherwise = without_conditions(minio)
    store, began = open_store(location), time.monotonic()
    store.write(".cil-lock-pointer-killed", b"")
    assert list(store.list()) == []
    store.write_if("pointer", b"1", None)
    assert time.monotonic() - began > 1
    assert on_the_server(minio, location) == ["pointer"]


def test_a_server_with_no_conditions_and_late_listings_is_refused(location, proxy, minio):
    ignoring = without_conditions(minio)
    empty = b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
    proxy.otherwise = lambda r: r.answer(200, {}, empty) if "list-type" in r.path else ignoring(r)
    with pytest.raises(CilError, match="writers could overwrite each other") as caught:
        make_dataset(location)
    assert caught.value.reason is Reason.INVALID_SETTINGS
    assert on_the_server(minio, location) == []
