"""One contract, kept by a folder, MinIO and SeaweedFS."""

import random
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.location import Location
from cil_runtime.datasets.integrity import find_damage
from cil_runtime.datasets.shards import check_shards
from cil_runtime.storage import Conflict, Missing, checksum, open_store
from tests.harness.datasets import make_dataset
from tests.harness.s3 import use_credentials

SERVERS = [pytest.param(name, marks=pytest.mark.s3) for name in ("minio", "seaweedfs")]


@pytest.fixture(params=["folder", *SERVERS])
def location(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return Location(uri=str(tmp_path / "not/there/yet"))
    server = request.getfixturevalue(request.param)
    use_credentials(monkeypatch, server)
    return server.location(f"lab/{uuid.uuid4().hex}/a b+c")


@pytest.fixture
def store(location):
    return open_store(location)


def keys(store, folder=""):
    return [entry.key for entry in store.list(folder)]


def test_a_new_place_is_empty_and_checking_it_writes_nothing(store):
    store.check_access()
    assert keys(store) == []
    assert store.read_tagged("a") is None
    with pytest.raises(Missing, match="/a does not exist"):
        store.read("a")


@pytest.mark.parametrize("data", [b"", b"\x00\xff\r\n"])
def test_files_are_written_replaced_and_deleted(store, data):
    key = "deep/er/naïve name+%20.bin"
    store.write(key, b"first")
    store.write(key, data)
    assert store.read(key) == data
    assert [(entry.key, entry.size) for entry in store.list()] == [(key, len(data))]
    store.delete(key)
    store.delete(key)
    assert keys(store) == []


def test_a_listing_is_sorted_and_stays_inside_its_folder(store, location):
    for key in ("b/2", "b/1", "bb/3", "b/c/4", "a"):
        store.write(key, b"x")
    open_store(location.model_copy(update={"uri": location.uri + "-2"})).write("other", b"x")
    assert keys(store) == ["a", "b/1", "b/2", "b/c/4", "bb/3"]
    assert keys(store, "b") == keys(store, "b/") == ["b/1", "b/2", "b/c/4"]
    assert keys(store.child("b")) == ["1", "2", "c/4"]
    assert store.child("b").url("1") == store.url("b/1")


@pytest.mark.slow
def test_a_listing_goes_past_one_page(store):
    names = [f"many/{number:04d}" for number in range(1005)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: store.write(name, b"x"), names))
    assert keys(store, "many") == names


def test_a_conditional_write_needs_the_current_tag(store):
    first = store.write_if("pointer", b"1", None)
    assert store.read_tagged("pointer") == (b"1", first)
    second = store.write_if("pointer", b"2", first)
    for stale in (None, first):
        with pytest.raises(Conflict):
            store.write_if("pointer", b"3", stale)
    assert store.read_tagged("pointer") == (b"2", second)
    assert keys(store) == ["pointer"]


def test_a_repeated_conditional_write_succeeds(store):
    assert store.write_if("pointer", b"1", None) == store.write_if("pointer", b"1", None)


def test_each_race_has_one_winner(store):
    start = threading.Barrier(8)

    def race(data, tag):
        start.wait()
        try:
            return data, store.write_if("pointer", data, tag)
        except Conflict:
            return None

    tag = None
    with ThreadPoolExecutor(8) as pool:
        for lap in range(5):
            entries = [f"{lap}/{runner}".encode() for runner in range(8)]
            (winner,) = filter(None, pool.map(race, entries, [tag] * 8))
            assert store.read_tagged("pointer") == winner
            tag = winner[1]


def test_a_large_file_goes_up_in_parts(store, monkeypatch):
    monkeypatch.setattr("cil_runtime.storage.s3.PART_SIZE", 5 * 2**20)
    data = random.Random(0).randbytes(11 * 2**20)
    store.write("large", data)
    assert store.read_checked("large", checksum(data)) == data
    assert store.uri[:3] != "s3:" or store.read_tagged("large").tag.endswith('-3"')


def test_a_checked_read_names_the_damaged_file(store):
    store.write("file", b"altered")
    for key, problem in (("file", "file is damaged"), ("gone", "gone is missing")):
        with pytest.raises(CilError, match=problem) as caught:
            store.read_checked(key, checksum(b"original"))
        assert caught.value.reason is Reason.DAMAGED_DATA


@pytest.mark.parametrize("key", ["../outside", "/etc/outside", "a//b"])
def test_a_key_cannot_leave_the_store(store, key):
    for call in (store.read, store.delete, lambda key: store.write(key, b"x")):
        with pytest.raises(CilError, match="is not the name of a file"):
            call(key)


def test_a_dataset_grows_and_shows_its_damage(location, store, tmp_path):
    make_dataset(location, scenes_per_task=2)
    dataset = make_dataset(location, scenes_per_task=4)
    plain = make_dataset(tmp_path / "plain", scenes_per_task=4)
    assert dataset.manifest.content_digest == plain.manifest.content_digest
    assert list(find_damage(dataset)) == []
    sound, altered = dataset.manifest.shards
    store.write(altered.key, store.read(altered.key)[::-1])
    assert dict(check_shards(store, [sound, altered])) == {sound: True, altered: False}


def test_a_large_file_goes_from_disk_to_disk_and_is_checked(store, tmp_path, monkeypatch):
    monkeypatch.setattr("cil_runtime.storage.s3.PART_SIZE", 5 * 2**20)
    data = bytes(range(256)) * (6 * 2**12)
    (tmp_path / "source").write_bytes(data)
    store.write_file("large", tmp_path / "source")
    with store.open_checked("large", checksum(data)) as path:
        assert path.read_bytes() == data
    for key, problem in (("large", "checksum does not match"), ("absent", "is missing")):
        with pytest.raises(CilError, match=problem), store.open_checked(key, checksum(b"")):
            pass
