"""The rules that let stored documents gain fields."""

import json

import pytest

from cil_runtime.api.errors import CilError
from cil_runtime.api.results import TrainingResult
from cil_runtime.api.settings import DatasetSettings, TrainingSettings
from cil_runtime.formats.documents import Document, parse_document
from cil_runtime.formats.fingerprints import fingerprint_of
from cil_runtime.formats.recipes import DatasetRecipe, TrainingRecipe
from cil_runtime.formats.results import StoredResult
from cil_runtime.formats.versions import Stored, added_in

FORMAT_VERSION = 2


class OldPart(Stored):
    size: int = 1


class OldSample(Document):
    parts: tuple[OldPart, ...]


class Part(OldPart):
    colour: str = added_in(2, "grey")


class Sample(Document):
    parts: tuple[Part, ...]


def test_a_later_field_at_its_default_changes_neither_bytes_nor_hash():
    old, new = OldSample(parts=[OldPart()]), Sample(parts=[Part(colour="grey")])
    assert new.model_dump_json() == old.model_dump_json()
    assert fingerprint_of(new) == fingerprint_of(old)


def test_a_new_document_has_the_current_version_and_older_readers_say_so():
    data = Sample(parts=[Part()]).model_dump_json().encode()
    assert parse_document(Sample, data, "here", newest=2).format_version == 2
    with pytest.raises(CilError, match=r"format version 2.*upgrade cil"):
        parse_document(OldSample, data, "here", newest=1)


def test_a_stored_document_keeps_its_version_until_it_is_changed():
    data = {"formatVersion": 1, "parts": [{"size": 3}]}
    stored = parse_document(Sample, json.dumps(data).encode(), "here", newest=2)
    assert stored.to_json() == stored.model_copy().to_json() == data
    assert stored.model_copy(update={"parts": (Part(colour="red"),)}).format_version == 2


def test_a_stored_recipe_opens_outside_the_crds_bounds():
    assert TrainingRecipe(epochs=10**9, model={"hidden": 2}).model.hidden == 2


def test_every_setting_is_stored_and_a_specs_default_is_what_absence_means():
    least = {"simulator": {"name": "toy"}, "tasks": ["a"]}
    assert DatasetRecipe(**least).to_json() == DatasetSettings(**least).to_json()
    assert set(DatasetRecipe.model_fields) - set(DatasetSettings.model_fields) == {
        "demonstrations",
        "online",
        "starts",
    }
    assert set(DatasetSettings.model_fields) <= set(DatasetRecipe.model_fields)
    assert TrainingRecipe.of(TrainingSettings()) == TrainingRecipe()
    assert set(TrainingRecipe.model_fields) == set(TrainingSettings.model_fields)
    assert set(StoredResult.model_fields) == set(TrainingResult.model_fields) - {
        "policy_uri",
        "validation",
    }
