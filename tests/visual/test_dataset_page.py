"""The page of a dataset: true figures, true pictures, bounded reading, and text that stays text."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.datasets import Dataset, open_dataset
from cil_runtime.formats.recipes import SimulatorRecipe
from cil_runtime.simulators.registry import create_simulator, register_simulator
from cil_runtime.simulators.toy import Toy
from cil_runtime.spaces import Action
from cil_runtime.visual import sample as sampling
from cil_runtime.visual.camera import PICTURE_SIZE
from cil_runtime.visual.dataset import dataset_page
from cil_runtime.visual.framing import frame_the_action
from cil_runtime.visual.groups import picture_groups
from tests.harness.datasets import Generator, dataset_job, make_dataset
from tests.harness.pages import HOSTILE, Page, differing_pixels, frames_of
from tests.harness.training_simulators import Unjudged, named

K = 4
OPTIONS = {"tasks": {HOSTILE: {"objects": [{"shape": "peg", "goal": {}}]}}}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return make_dataset(
        tmp_path_factory.mktemp("data") / "<i>$1",
        simulator={"name": "toy", "options": OPTIONS},
        tasks=["sort-objects", HOSTILE],
        scenes_per_task=12,
        k=K,
    )


@pytest.fixture(scope="module")
def page(dataset):
    return Page(dataset_page(dataset, pictures=2))


def test_a_task_name_full_of_markup_stays_text(page):
    assert page.is_inert()
    assert HOSTILE in page.rows
    assert f"{HOSTILE} scene" in page.text
    assert "<i>$1" in page.text


def test_it_has_the_plots_and_both_pictures_of_every_outcome(page):
    assert len(page.plots) == 4
    assert len(page.pictures) == 2 * K * 2
    assert page.text.index("Distributions") < page.text.index("Sample groups")
    assert "No pictures" not in page.text
    assert "a sample of" not in page.text


@pytest.mark.parametrize(
    ("column", "value", "first"), [("candidate_type", "near_miss", 1), ("task", "sort-objects", 2)]
)
def test_the_tables_agree_with_the_stored_records(dataset, page, column, value, first):
    records = [r for r in pa.concat_tables(dataset.records()).to_pylist() if r[column] == value]
    row = page.rows[value.replace("_", " ")]

    for cell, name in zip(row[first:], ("score", "regret"), strict=False):
        assert float(cell) == pytest.approx(np.mean([r[name] for r in records]), rel=1e-3)
    success = np.mean([r["success"] for r in records])
    assert float(row[-1].rstrip("%")) == pytest.approx(100 * success, abs=0.051)


def test_each_picture_shows_its_own_candidates_outcome_best_first(dataset, monkeypatch):
    crop = np.s_[10:390, 20:400]
    monkeypatch.setattr("cil_runtime.visual.groups.frame_the_action", lambda *_: crop)
    toy, sample = create_simulator("toy", OPTIONS), sampling.read_sample(dataset)
    groups = [SimpleNamespace(**each) for each in picture_groups(dataset, sample, 2)]
    assert {group.task for group in groups} == {"sort-objects", HOSTILE}

    group = next(group for group in groups if group.task == "sort-objects")
    scene = next(s for s in dataset.scenes() if (s.task, s.index) == (group.task, group.scene))
    scores, actions = scene.branches.score[group.frame], scene.action
    assert [outcome["score"] for outcome in group.outcomes] == sorted(scores, reverse=True)
    toy.reset(scene.task, scene.seed)
    toy.restore(scene.states[group.frame])
    assert differing_pixels(frames_of(group.picture)[0], toy.render(PICTURE_SIZE)[crop]) == 0
    for outcome, row in zip(group.outcomes, np.argsort(-scores, kind="stable"), strict=True):
        at = (group.frame, row)
        toy.restore(scene.states[group.frame])
        toy.step(Action(actions.kind[at], actions.duration[at], actions.coordinates[at]))
        assert (
            differing_pixels(frames_of(outcome["picture"])[0], toy.render(PICTURE_SIZE)[crop]) == 0
        )
    best, worst = (frames_of(group.outcomes[end]["picture"])[0] for end in (0, -1))
    assert differing_pixels(best, worst) > 50


def test_pictures_are_cropped_to_what_moves():
    still, moved = np.zeros((2, 400, 400, 3), np.uint8)
    assert moved[frame_the_action([still, moved])].shape == moved.shape
    moved[370:400, 50:90] = 255
    cropped = moved[frame_the_action([still, moved])]
    assert (cropped.shape, cropped.sum()) == ((180, 180, 3), moved.sum())


@pytest.mark.parametrize(("limit", "value"), [("RECORDS", 16), ("BYTES", 1), ("SHARDS", 2)])
def test_a_large_dataset_is_sampled_from_every_task(dataset, monkeypatch, limit, value):
    fetched, fetch = [], Dataset.fetch_shard
    monkeypatch.setattr(sampling, f"MAX_{limit}", value)
    monkeypatch.setattr(Dataset, "fetch_shard", lambda d, s: fetched.append(s) or fetch(d, s))

    sample = sampling.read_sample(dataset)

    assert sorted(shard.task for shard in fetched) == sorted(["sort-objects", HOSTILE])
    assert sample.score_GK.size <= sampling.MAX_RECORDS


def test_a_sampled_page_says_so_and_keeps_exact_counts(dataset, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_RECORDS", 16)
    page = Page(dataset_page(dataset, pictures=0))
    assert "a sample of 16 records" in page.text
    assert f"{dataset.manifest.records} records" in page.text
    assert page.rows["sort-objects"][0] == "12"


def with_identity(dataset, **changes):
    identity = dataset.manifest.identity.model_copy(update=changes)
    manifest = dataset.manifest.model_copy(update={"identity": identity})
    return dataclasses.replace(dataset, manifest=manifest)


def test_another_simulator_version_costs_only_the_pictures(dataset):
    page = Page(dataset_page(with_identity(dataset, simulator_version="0.old")))
    assert "No pictures: the snapshots are from version 0.old of toy" in page.text
    assert (len(page.plots), page.pictures) == (4, [])


@pytest.mark.parametrize(
    ("name", "notice"),
    [("blind", "the simulator blind has no method render(size)"), ("absent", "unknown simulator")],
)
def test_a_plug_in_that_is_absent_or_cannot_draw_costs_only_the_pictures(dataset, name, notice):
    register_simulator("blind", type("Blind", (Toy,), {"render": None}))
    settings = SimulatorRecipe(name=name, options=OPTIONS)
    recipe = dataset.manifest.identity.recipe.model_copy(update={"simulator": settings})
    page = Page(dataset_page(with_identity(dataset, recipe=recipe)))
    assert notice in page.text
    assert (len(page.plots), page.pictures) == (4, [])


def test_a_simulator_that_breaks_is_named_with_a_way_round(dataset, monkeypatch):
    monkeypatch.setattr(Toy, "render", lambda self, size: 1 / 0)
    with pytest.raises(CilError, match=r"toy failed .* ZeroDivisionError.* --pictures 0"):
        dataset_page(dataset)


@pytest.mark.parametrize("digest", ["policy_digest", "teacher_digest"])
def test_a_policys_continuation_is_not_faked_with_the_experts(dataset, digest):
    page = Page(dataset_page(with_identity(dataset, **{digest: "sha256:abc"}), pictures=1))
    assert len(page.pictures) == K
    assert "where scoring ends" not in page.text


def test_a_searchs_continuation_is_not_faked_by_repeating_the_action(tmp_path):
    settings = {"k": K, "discount": 0.9, "max_frames_per_scene": 2}
    dataset = make_dataset(tmp_path, simulator=named(Unjudged), **settings)
    page = Page(dataset_page(dataset, pictures=1))
    assert len(page.pictures) == K
    assert "where scoring ends" not in page.text


def test_one_tied_group_of_an_unfinished_dataset_makes_a_page(tmp_path):
    still = {"objects": [{"shape": "peg", "goal": {}}], "delay": 50}
    simulator = {"name": "toy", "options": {"tasks": {"still": still}}}
    settings = {"k": 2, "max_frames_per_scene": 1, "scenes_per_shard": 1, "continuation": 0}
    generator = Generator(dataset_job(tmp_path, simulator=simulator, tasks=["still"], **settings))
    generator.manifest_writer.commit([generator.write(generator.missing()[0])])

    page = Page(dataset_page(open_dataset(tmp_path, unfinished=True)))

    assert "Unfinished: 1 of 4 scenes" in page.text
    assert "100% tied" in page.text
    assert len(page.pictures) == 2


def test_a_damaged_shard_is_an_error(tmp_path):
    dataset = make_dataset(tmp_path, scenes_per_task=1)
    (tmp_path / dataset.manifest.shards[0].key).write_bytes(b"PAR1")
    with pytest.raises(CilError, match="sort-objects-000000") as caught:
        dataset_page(dataset)
    assert caught.value.reason is Reason.DAMAGED_DATA


def test_a_dataset_without_an_expert_shows_its_previous_actions(tmp_path):
    dataset = make_dataset(tmp_path, simulator=named(Unjudged), max_frames_per_scene=2)
    assert "previous" in dataset_page(dataset, pictures=1)
