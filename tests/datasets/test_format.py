"""Shards and manifests, through the reader and through plain pyarrow and DuckDB."""

import dataclasses
import hashlib
import json
import re
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets import (
    Actions,
    Branches,
    CandidateType,
    DatasetIdentity,
    Observations,
    Scene,
    open_dataset,
)
from cil_runtime.datasets.decoding import decode_scenes
from cil_runtime.datasets.digests import scene_digest
from cil_runtime.datasets.encoding import SCHEMA, encode_shard
from cil_runtime.formats.recipes import DatasetRecipe
from cil_runtime.spaces import ActionKind, ActionSpec, ObservationSchema
from tests.harness.datasets import Generator, dataset_job, flip_a_byte, make_dataset, scene_frames

MANUAL = (Path(__file__).parents[2] / "docs/dataset-format.md").read_text()


def random_scene(rng, index, k, features, bodies, width, coordinates):
    frames = int(rng.integers(1, 5))

    def observations(*shape):
        mask = np.arange(bodies) < rng.integers(0, bodies + 1, (*shape, 1))
        values = rng.standard_normal((*shape, bodies, width), np.float32)
        padded = np.where(mask[..., None], values, np.float32(0))
        return Observations(rng.standard_normal((*shape, features), np.float32), padded, mask)

    def actions(*shape):
        indices = rng.integers(0, 3, (2, *shape))
        return Actions(*indices, rng.random((*shape, coordinates), np.float32))

    endings = ("truncated", "diverged") if rng.random() < 0.5 else ()
    return Scene(
        task="a/b 'naïve'",
        index=index,
        seed=int(rng.integers(2**63)),
        trunk_noise=rng.random(),
        simulator_steps=int(rng.integers(2**40)),
        states=tuple(
            rng.bytes(rng.integers(5)) + bytes(rng.integers(3).item()) for _ in range(frames)
        ),
        observation=observations(frames),
        trunk_action=actions(frames),
        candidate_type=rng.integers(0, len(CandidateType), (frames, k), np.int8),
        is_oracle=np.arange(k) == rng.integers(0, k, (frames, 1)),
        action=actions(frames, k),
        branches=Branches(
            reward=rng.standard_normal((frames, k)),
            score=rng.standard_normal((frames, k)),
            success=rng.random((frames, k)) < 0.5 if rng.random() < 0.5 else None,
            terminated=rng.random((frames, k)) < 0.5,
            next_observation=observations(frames, k),
            next_expert=actions(frames, k) if rng.random() < 0.5 else None,
            **{name: rng.random((frames, k)) < 0.5 for name in endings},
        ),
    )


def leaves(value, path=()):
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield from leaves(getattr(value, field.name), (*path, field.name))
    else:
        yield path, value


def exactly(scene):
    return {
        path: (v.dtype, v.shape, v.tobytes()) if isinstance(v, np.ndarray) else v
        for path, v in leaves(scene)
    }


@settings(max_examples=60)
@given(
    st.integers(0, 2**32),
    st.integers(1, 4),
    st.integers(2, 4),
    st.integers(1, 3),
    *[st.integers(0, 3)] * 3,
)
def test_scenes_come_back_bit_for_bit(seed, count, k, features, bodies, width, coordinates):
    rng = np.random.default_rng(seed)
    scenes = [random_scene(rng, i, k, features, bodies, width, coordinates) for i in range(count)]
    identity = DatasetIdentity(
        recipe=DatasetRecipe(simulator={"name": "toy"}, tasks=["any"], k=k),
        generator_version=1,
        simulator_version="1",
        observation_schema=ObservationSchema(
            features=("x",) * features, body_features=("x",) * width, max_bodies=bodies
        ),
        action_spec=ActionSpec(kinds=(ActionKind(name="go", coordinates=("x",) * coordinates),)),
    )
    decoded = decode_scenes(encode_shard(scenes), identity, states=True)
    assert list(map(exactly, decoded)) == list(map(exactly, scenes))
    assert list(map(scene_digest, decoded)) == list(map(scene_digest, scenes))


def test_every_value_of_a_scene_reaches_its_digest():
    scenes = (random_scene(np.random.default_rng(seed), 0, 3, 2, 2, 2, 2) for seed in range(99))
    scene = next(s for s in scenes if all(x is not None for x in vars(s.branches).values()))

    def altered(value, path):
        if path:
            inner = altered(getattr(value, path[0]), path[1:])
            return dataclasses.replace(value, **{path[0]: inner})
        if isinstance(value, np.ndarray):
            return ~value if value.dtype == bool else value + 1
        if isinstance(value, tuple):
            return (value[0] + b"x", *value[1:])
        return value * 2 or 1

    # The first two are the recipe's, and pictures differ between GL drivers.
    apart = {("discount",), ("recorded",), ("pictures",)}
    for path in {path for path, _ in leaves(scene)} - apart:
        assert scene_digest(altered(scene, path)) != scene_digest(scene), path


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    where = tmp_path_factory.mktemp("work") / "cil-data/push"
    return make_dataset(where, tasks=["sort-objects", "push-to-goal"], scenes_per_task=3)


def test_plain_pyarrow_reads_the_documented_records(dataset):
    table = pq.read_table(f"{dataset.store.uri}/shards")
    assert table.num_rows == dataset.manifest.records
    assert table.equals(pa.concat_tables(dataset.records()))
    rows = table.to_pylist()
    for start in range(0, len(rows), 8):
        group = rows[start : start + 8]
        first, scores = group[0], [row["score"] for row in group]
        assert {row["group_id"] for row in group} == {"{task}/{scene}/{frame}".format(**first)}
        assert {row["state_hash"] for row in group} == {hashlib.sha256(first["state"]).hexdigest()}
        assert [row["candidate"] for row in group] == list(range(8))
        assert [row["candidate_type"] for row in group if row["is_oracle"]] == ["expert"]
        assert [row["regret"] for row in group] == [max(scores) - score for score in scores]
        assert [row["rank"] for row in group] == [sum(s > own for s in scores) for own in scores]


def test_the_manual_lists_every_column():
    section = MANUAL.split("## Columns")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    assert re.findall(r"`(\w+)`", " ".join(cells)) == SCHEMA.names
    assert all(f"`{kind.name.lower()}`" in section for kind in CandidateType)


def test_a_misspelt_column_is_refused(dataset):
    with pytest.raises(CilError, match="no column 'scor'; did you mean 'score'"):
        dataset.records(["task", "scor"])


def test_the_manuals_examples_run(dataset, monkeypatch, capsys):
    monkeypatch.chdir(Path(dataset.store.uri).parents[1])
    (query,) = re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        answer = database.execute(query).fetchall()
    records = pa.concat_tables(dataset.records(["task", "candidate_type", "regret"]))
    expected = records.group_by(["task", "candidate_type"]).aggregate(
        [("regret", "count"), ("regret", "mean")]
    )
    rows = sorted(tuple(row.values()) for row in expected.to_pylist())
    assert answer == [pytest.approx(row) for row in rows]
    (program,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    exec(program, {})
    assert "sort-objects 2" in capsys.readouterr().out


def test_the_manifest_lists_scenes_without_a_shard_being_read(dataset):
    scenes = list(dataset.scenes(states=False))
    assert list(scene_frames(dataset).items()) == [((s.task, s.index), s.frames) for s in scenes]
    assert {state for scene in scenes for state in scene.states} == {b""}


def test_a_reader_keeps_its_version_while_the_dataset_grows(tmp_path):
    growing = Generator(dataset_job(tmp_path, scenes_per_task=2))
    with pytest.raises(CilError, match="unfinished, with 0 of 2 scenes"):
        open_dataset(tmp_path)
    growing.finish()
    first = open_dataset(tmp_path)
    growing = Generator(dataset_job(tmp_path, scenes_per_task=6))
    growing.manifest_writer.commit([growing.write(growing.missing()[0])])
    assert open_dataset(tmp_path).manifest == first.manifest
    assert open_dataset(tmp_path, unfinished=True).manifest.scene_count == 4
    growing.finish()
    assert open_dataset(tmp_path).manifest.version == 2
    assert len(list(first.scenes())) == len(list(open_dataset(tmp_path, 1).scenes())) == 2


@pytest.mark.parametrize(
    "damage", [flip_a_byte, Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-9])]
)
def test_a_reader_names_a_damaged_shard(tmp_path, damage):
    dataset = make_dataset(tmp_path, k=2)
    path = tmp_path / dataset.manifest.shards[1].key
    damage(path)
    for reader in (dataset.scenes, dataset.records):
        with pytest.raises(CilError, match=re.escape(str(path))) as caught:
            list(reader())
        assert caught.value.reason is Reason.DAMAGED_DATA


def test_a_newer_format_is_refused_by_readers_and_generators(tmp_path):
    make_dataset(tmp_path, k=2)
    newer = json.dumps({"formatVersion": 99, "something": "else"})
    (tmp_path / "manifest.json").write_text(newer)
    for use in (open_dataset, make_dataset):
        with pytest.raises(CilError, match=r"format version 99.*upgrade cil") as caught:
            use(tmp_path)
        assert caught.value.reason is Reason.UNSUPPORTED_FORMAT
    assert (tmp_path / "manifest.json").read_text() == newer


def test_a_field_from_a_later_release_is_not_called_damage(tmp_path):
    stored = make_dataset(tmp_path, k=2).manifest.to_json()
    stored["shards"][1]["colour"] = "red"
    (tmp_path / "manifest.json").write_text(json.dumps(stored))
    with pytest.raises(CilError, match=r"shards\[1\]\.colour.*upgrade cil") as caught:
        open_dataset(tmp_path)
    assert caught.value.reason is Reason.UNSUPPORTED_FORMAT
    del stored["shards"][1]["size"]
    (tmp_path / "manifest.json").write_text(json.dumps(stored))
    with pytest.raises(CilError, match=r"is damaged: shards\[1\]\.size"):
        open_dataset(tmp_path)
