import errno
import os
import subprocess
import sys

import pytest

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.storage import open_store


def test_every_spelling_names_the_same_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spellings = ["data", "./data/", tmp_path / "data", f"file://{tmp_path}/data"]
    assert {open_store(each).uri for each in spellings} == {str(tmp_path / "data")}


def test_a_file_in_place_of_the_folder_is_an_error_and_not_an_empty_store(tmp_path):
    (tmp_path / "data").write_text("a file")
    store = open_store(tmp_path / "data")
    for call in (store.check_access, store.list, lambda: store.read_tagged("manifest.json")):
        with pytest.raises(CilError, match="Not a directory") as caught:
            call()
        assert caught.value.reason is Reason.INVALID_SETTINGS


def test_a_full_disk_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    store = open_store(tmp_path)
    store.write("file", b"old")

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(CilError, match="No space left") as caught:
        store.write("file", b"new")
    assert caught.value.reason.retryable
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"file": b"old"}


def test_a_killed_writers_file_is_removed_and_a_live_writers_is_not(tmp_path):
    pausing = (
        "import os, sys; from cil_runtime.storage import open_store;"
        "os.fsync = lambda _: (print(flush=True), input());"
        "open_store(sys.argv[1]).write('checkpoints/theirs', b'weights')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", pausing, tmp_path], **pipes) as writer:
        writer.stdout.readline()
        open_store(tmp_path).write("checkpoints/ours", b"1")
        assert len(list(tmp_path.glob("checkpoints/.*.partial"))) == 1
        writer.kill()
    open_store(tmp_path).write("checkpoints/ours", b"2")
    assert os.listdir(tmp_path / "checkpoints") == ["ours"]
