"""Two writers of one loop: the late one is refused by name, and changes nothing."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from cil_runtime.api.errors import CilError
from cil_runtime.api.resources import CILLoop
from cil_runtime.api.results import TrainingResult
from cil_runtime.loops.rounds import identity_of
from cil_runtime.loops.stored import begin_loop, find_loop
from cil_runtime.messages.rounds import RoundNote
from cil_runtime.online.loop import play_loop
from cil_runtime.reporting.reporter import Reporter
from cil_runtime.storage import Conflict, open_store
from cil_runtime.storage.folder import FolderStore
from tests.harness.apiserver import REPOSITORY, eventually
from tests.harness.command import CIL, cil_json
from tests.harness.datasets import files_in
from tests.harness.loops import loop

SAMPLE = Path(__file__).parents[1] / "fixtures/format-2/loop"
ANOTHER_CPU = {"ATEN_CPU_CAPABILITY": "default"}


@pytest.fixture
def rivals(tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "loop")
    return [find_loop(open_store(tmp_path / "loop")) for _ in range(2)]


def stall_before(monkeypatch, name, meanwhile):
    """The first write of that file waits for `meanwhile`, when every check has been passed."""
    replacing = FolderStore._replacing

    def stalling(store, key, source):
        if key.endswith(name):
            monkeypatch.setattr(FolderStore, "_replacing", replacing)
            meanwhile()
        return replacing(store, key, source)

    monkeypatch.setattr(FolderStore, "_replacing", stalling)


def test_the_first_to_store_anything_has_the_loop(rivals, tmp_path):
    first, late = rivals
    first.store.write("rounds/009/position.npz", b"first")
    before = files_in(tmp_path)
    for change in (
        lambda: late.store.child("rounds/009").write("position.npz", b"late"),
        lambda: late.store.write_if("rounds/009/run/run.json", b"late", None),
        lambda: late.store.delete("rounds/009/position.npz"),
        lambda: late.put(late.history[0], [1]),
    ):
        with pytest.raises(Conflict, match=f"another writer .*: process {os.getpid()} on "):
            change()
    assert files_in(tmp_path) == before


def test_a_write_that_stalls_after_its_check_replaces_nothing(rivals, tmp_path, monkeypatch):
    def take_over():
        find_loop(open_store(tmp_path / "loop")).store.write("weights", b"next")

    stall_before(monkeypatch, "weights", take_over)
    with pytest.raises(Conflict, match="another writer has taken over"):
        rivals[0].store.write("weights", b"late")
    assert (tmp_path / "loop/weights").read_bytes() == b"next"


def test_a_late_pod_cannot_cut_the_record_short(rivals, tmp_path):
    stored, before = rivals[0], files_in(tmp_path)
    note = RoundNote(round=1, identity=stored.record.identity, keep=[1])
    with pytest.raises(CilError, match="follow from another round 1"):
        stored.add_run(note, TrainingResult(step=1, weights_digest="sha256:other"))
    assert files_in(tmp_path) == before


@pytest.mark.slow
@pytest.mark.parametrize("trap", ["train 0 1", "test 0 1"])
def test_a_loop_in_stages_that_wakes_late_is_refused(trap, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    dataset = {"simulator": {"name": "tests.harness.loops:Trapped"}}
    written = loop(dataset=dataset, rounds=3, keepRounds=1, replayRounds=1, storage={"uri": "out"})
    (tmp_path / "loop.yaml").write_text(yaml.safe_dump(written))
    (tmp_path / "trap").write_text(f"{trap} stall")
    options = {"cwd": tmp_path, "env": os.environ | ANOTHER_CPU, "stderr": subprocess.PIPE}
    with subprocess.Popen([*CIL, "run", "loop.yaml"], text=True, **options) as late:
        try:
            eventually((tmp_path / "sprung").exists, 300)
            cil_json("run", "loop.yaml", cwd=tmp_path)
            before = files_in(tmp_path / "out")
            (tmp_path / "sprung").unlink()
            said = late.communicate(timeout=300)[1]
        finally:
            late.kill()
    assert late.returncode
    assert json.loads(before["loop.json"])["writer"] in said
    assert "retrying" not in said
    assert files_in(tmp_path / "out") == before


@pytest.mark.slow
def test_an_online_loop_that_wakes_late_is_refused(tmp_path, monkeypatch):
    dataset = {"simulator": {"name": "gymnasium"}, "tasks": ["CartPole-v1"]}
    written = loop(storage={"uri": str(tmp_path / "out")}, rounds=1, keepRounds=1)
    written["spec"] |= {"dataset": dataset, "training": {}, "stopAt": {"simulatorSteps": 500}}
    before = {}

    def take_over():
        cil_json("run", "-", stdin=json.dumps(written), env=os.environ | ANOTHER_CPU)
        before.update(files_in(tmp_path))

    stall_before(monkeypatch, "weights.safetensors", take_over)
    resource = CILLoop.model_validate(written)
    stored = begin_loop(open_store(tmp_path / "out"), identity_of(resource, online=True))
    with pytest.raises(Conflict) as refusal:
        play_loop(resource, stored, Reporter())
    assert json.loads(before["out/loop.json"])["writer"] in refusal.value.message
    assert files_in(tmp_path) == before
