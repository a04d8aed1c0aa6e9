"""Files as people type and save them: the same result as a clean one, or a message."""

import io
import json
import logging

import pytest
import yaml

from cil_runtime.api.errors import CilError
from cil_runtime.cli.manifests.ordering import in_dependency_order
from cil_runtime.cli.manifests.reading import read_manifests
from cil_runtime.formats.recipes import TrainingRecipe

DATASET = """\
apiVersion: cil.dev/v1alpha1
kind: CILDataset
metadata:
  name: push
  annotations: {note: "café"}
spec:
  simulator: {name: toy}
  tasks: [push-to-goal]
  scenesPerTask: 3
  storage: {uri: data/push}
"""
RUN = """\
apiVersion: cil.dev/v1alpha1
kind: CILTrainingRun
metadata: {name: push}
spec:
  datasets: [{name: push}]
  storage: {uri: runs/push}
"""
BOTH = f"{DATASET}---\n{RUN}"
OBJECTS = list(yaml.safe_load_all(BOTH))


@pytest.fixture
def read(tmp_path):
    def read(content, complete=True):
        path = tmp_path / "job.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        steps = in_dependency_order(read_manifests([str(path)]), complete=complete)
        return [step.manifest.resource for step in steps]

    return read


@pytest.fixture
def refusal(read):
    def refusal(content):
        with pytest.raises(CilError) as caught:
            read(content)
        assert "job.yaml" in caught.value.message
        return caught.value.message

    return refusal


def as_kubectl_gets():
    added = {"uid": "1", "resourceVersion": "7", "generation": 2, "managedFields": [{}]}
    items = [
        item | {"metadata": item["metadata"] | added, "status": {"phase": "Running", "new": 1}}
        for item in OBJECTS
    ]
    return yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": items, "metadata": {}})


SAME = {
    "Windows line ends": BOTH.replace("\n", "\r\n"),
    "UTF-8 with a mark": BOTH.encode("utf-8-sig"),
    "UTF-16, as PowerShell redirects": BOTH.encode("utf-16"),
    "empty documents": f"---\n# nothing\n---\n{BOTH}---\n",
    "the run first": f"{RUN}---\n{DATASET}",
    "one resource twice": f"{BOTH}---\n{RUN}",
    "a JSON stream with tabs": "\n".join(json.dumps(item, indent="\t") for item in OBJECTS),
    "a JSON array": json.dumps(OBJECTS),
    "a JSON stream in UTF-16": "\n".join(map(json.dumps, OBJECTS)).encode("utf-16"),
    "JSON with a mark": json.dumps({"kind": "List", "items": OBJECTS}).encode("utf-8-sig"),
    "flow YAML": yaml.safe_dump_all(OBJECTS, default_flow_style=True),
    "kubectl get": as_kubectl_gets(),
    "a whole number with a point": BOTH.replace("Task: 3", "Task: 3.0"),
    "an empty field": BOTH + "  selection:\n  epochs: ~\n",
    "anchors": BOTH.replace("  name: push", "  name: &n push").replace(
        "{uri: data/push}", "{<<: {uri: other}, uri: data/push}"
    ),
    "other kinds": f"apiVersion: v1\nkind: Namespace\nmetadata: {{name: lab}}\n---\n{BOTH}",
}


@pytest.mark.parametrize("name", SAME)
def test_reads_as_the_clean_file(read, name):
    assert read(SAME[name]) == read(BOTH)


@pytest.mark.parametrize("spellings", [("3e-4", "3.0e-4", "0.0003", ".3E-3"), ("1", "1.0", "1e0")])
def test_spellings_of_a_number_give_one_recipe(read, spellings):
    runs = [read(f"{BOTH}  learningRate: {text}\n")[1] for text in spellings]
    assert len({json.dumps(TrainingRecipe.of(run.spec).to_json()) for run in runs}) == 1
    assert runs[0].spec.learning_rate == float(spellings[-1])


WRONG = [
    (
        "scenesPerTask:",
        "scenesPerTaks:",
        "spec.scenesPerTaks: unknown field; did you mean 'scenesPerTask'",
    ),
    ("scenesPerTask:", "scenes_per_task:", "did you mean 'scenesPerTask'"),
    (
        "annotations:",
        "anotations:",
        "metadata.anotations: unknown field; did you mean 'annotations'",
    ),
    (
        "[{name: push}]",
        "[{nmae: push}]",
        "spec.datasets[0].nmae: unknown field; did you mean 'name'",
    ),
    ("push-to-goal", "push-to-gaol", "no task 'push-to-gaol'; did you mean 'push-to-goal'"),
    ("name: toy", "name: tyo", "did you mean 'toy'"),
    ("kind: CILDataset", "kind: CilDataset", "did you mean 'CILDataset'"),
    ("v1alpha1", "v1", "apiVersion: should be 'cil.dev/v1alpha1'"),
    (
        "Task: 3",
        "Task: 0",
        "CILDataset/push: spec.scenesPerTask: should be greater than or equal to 1",
    ),
    ("Task: 3", 'Task: "3"', 'spec.scenesPerTask: should be a valid integer, not "3"'),
    ("Task: 3", "Task: 3\n  scenesPerTask: 4", "line 10: 'scenesPerTask' is given twice"),
    ("Task: 3", "Task: 3\n  k: 257", "spec.k: should be less than or equal to 256"),
    ("Task: 3", "Task: 3\n  trunkNoise: .nan", "spec.trunkNoise"),
    (
        "  name: push",
        "  name: no",
        "metadata.name: should be a valid string, not false; put the value in quotes",
    ),
    ("  name: push", "  name: My_Data", "metadata.name: must be lower-case"),
    ('"café"', "on", "metadata.annotations.note: should be a valid string"),
    ('"café"', "01443e5", "metadata.annotations.note: should be a valid string"),
    ("note:", "y:", 'line 5: the key y is read as true; write "y" in quotes'),
    ("data/push", '"gs://lab/push"', "spec.storage.uri: must be s3://bucket/prefix"),
    ("data/push", '"s3:/lab/push"', "spec.storage.uri: must be s3://bucket/prefix"),
    ("data/push", "./runs/push/", "spec.storage.uri: CILDataset/push is stored there too"),
    ("data/push", "{{ .Values.uri }}", "line 10: a key must be text"),
    ("{uri: data/push}", "{uri: a, <<: {uri: b}}", "put '<<' first"),
    ("  tasks", "\ttasks", "indent with spaces, not tabs"),
    ("kind: CILDataset", "kind:\N{NO-BREAK SPACE}CILDataset", "no-break space"),
    ("[{name: push}]", "[{name: psuh}]", "CILDataset/psuh is not in these files"),
    (
        "[{name: push}]",
        "[{name: push, uri: x}]",
        "spec.datasets[0]: give exactly one of name and uri",
    ),
    ("Task: 3", "Task: 3\n  policy: {trainingRun: push}", "a dependency cycle"),
    ("kind: CILDataset\n", "", "kind: required"),
]


@pytest.mark.parametrize(("old", "new", "expected"), WRONG)
def test_a_mistake_is_named(refusal, old, new, expected):
    assert expected in refusal(BOTH.replace(old, new, 1))


def test_a_password_in_an_endpoint_is_refused_and_not_repeated(refusal):
    message = refusal(BOTH.replace("data/push", 'x, endpointUrl: "https://me:hunter2@s3"'))
    assert "spec.storage.endpointUrl" in message
    assert "hunter2" not in message


def test_two_specs_for_one_name_are_refused(refusal):
    assert "another spec" in refusal(f"{BOTH}---\n{RUN}  epochs: 1\n")


def test_text_in_another_encoding_is_refused(refusal):
    assert "not UTF-8" in refusal(BOTH.encode("cp1252"))


@pytest.mark.parametrize("content", ["", "# only a comment\n", "just words", "- 1\n"])
def test_a_file_with_no_resource_is_refused(refusal, content):
    assert refusal(content)


def laughs(levels):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, levels)]
    return "\n".join(["a0: &a0 x", *lines])


OVERSIZED = {
    "bytes": ("#" * 5_000_000, "larger than 4 MiB"),
    "flow nesting": ("[" * 1_000_000, "nested more than 64|nesting depth"),
    "block nesting": ("- " * 100_000, "nested more than 64"),
    "JSON nesting": ('{"a":' * 100_000, "nested more than 64"),
    "nesting through aliases": (
        "\n".join(["a0: &a0 x", *(f"a{n}: &a{n} [*a{n - 1}]" for n in range(1, 300))]),
        "nested more than 64",
    ),
    "alias bomb": (laughs(30), "too large"),
    "an alias inside itself": ("a: &a [*a]", "line 1|nested"),
    "JSON values": ('{"a": [' + "1," * 1_000_000 + "1]}", "too large"),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_input_past_the_limits_is_refused(read, name):
    content, expected = OVERSIZED[name]
    with pytest.raises(CilError, match=expected):
        read(content)


def test_a_folder_and_standard_input(tmp_path, monkeypatch, caplog):
    (tmp_path / "a.yml").write_text(DATASET)
    (tmp_path / "b.json").write_text(
        '{"apiVersion": "v1", "kind": "Secret", "data": {"k": "s3cr"}}'
    )
    (tmp_path / "notes.txt").write_text("not: [yaml")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(RUN.encode())))
    with caplog.at_level(logging.INFO):
        manifests = read_manifests([str(tmp_path), "-"])
    assert [str(m.resource.key) for m in manifests] == ["CILDataset/push", "CILTrainingRun/push"]
    assert "skipping Secret" in caplog.text
    assert "s3cr" not in caplog.text


def test_a_location_orders_resources_as_a_name_does(read):
    run = RUN.replace("{name: push}]", "{uri: ./data/push}]")
    assert [resource.kind for resource in read(f"{run}---\n{DATASET}")] == [
        "CILDataset",
        "CILTrainingRun",
    ]


def test_validation_allows_a_dataset_that_is_already_on_the_cluster(read):
    assert len(read(RUN, complete=False)) == 1


@pytest.mark.parametrize("amount", ["0.5", "8GB", "-1", "true"])
def test_a_wrong_quantity_gets_one_plain_message(refusal, amount):
    message = refusal(f"{DATASET}  workers: {{resources: {{limits: {{cpu: {amount}}}}}}}")
    assert "\n" not in message
    assert 'spec.workers.resources.limits.cpu: must be a quantity such as 2, 500m, "0.5"' in message


def test_access_settings_beside_a_name_are_refused_since_they_would_be_ignored(refusal):
    content = BOTH.replace("[{name: push}]", "[{name: push, credentialsSecret: lab}]")
    assert "spec.datasets[0]: endpointUrl, region, credentialsSecret" in refusal(content)


def test_a_file_uri_names_the_folder_that_it_was_made_from(read, tmp_path):
    folder = tmp_path / "my runs" / "50% é"
    (dataset,) = read(DATASET.replace("data/push", f'"{folder.as_uri()}"'))
    assert dataset.spec.storage.path == folder


def test_policy_candidates_without_a_policy_are_refused(refusal):
    assert "candidates.policy above 0 needs" in refusal(f"{DATASET}  candidates: {{policy: 1}}")


@pytest.mark.parametrize(
    ("tasks", "words"),
    [
        ("[MT10]", "at most 100,000 shards, so 10,000,000 scenes need at least 100 in each"),
        ("[MT50]", "at most 10,000,000 scenes, which is 200,000 for each of 50 tasks"),
    ],
)
def test_a_dataset_too_large_for_one_manifest_is_refused(refusal, tasks, words):
    text = DATASET.replace("toy", "metaworld").replace("[push-to-goal]", tasks)
    text = text.replace("uri: data/push", "uri: data/push, scenesPerShard: 10")
    assert words in refusal(text.replace("scenesPerTask: 3", "scenesPerTask: 1000000"))
