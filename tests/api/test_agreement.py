"""`cil validate` and `kubectl apply` accept the same specs, and fill in the same defaults."""

import json
import random

import pytest

from cil_runtime.api.errors import CilError
from cil_runtime.api.resources import ALL_KINDS, API_VERSION
from cil_runtime.cli.manifests.fields import parse_resource
from cil_runtime.cli.manifests.syntax import parse_documents
from cil_runtime.crds.definitions import resource_schema
from tests.harness.apiserver import api_server, cil_crds

pytestmark = pytest.mark.apiserver

TEXTS = [
    *("push", "a.b-c", "9", "Upper", "-a", "", " ", "é", "a\n", "x" * 300, "$(HOME); rm"),
    *("s3://lab/p", "s3://", "s3:/lab", "gs://lab", "file:///d", "file://d", "/data", "a/b:c"),
    *("https://s3.example.com", "http://u:p@h", "500m", "2Gi", "2 GB", "1e3"),
]
ODDITIES = [None, True, "1", 1, 1.5, -1, 2**40, [], {}, [None], {"unknown": 1}]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("apiserver")) as running:
        running.install_crds(cil_crds())
        yield running


def draw(schema, rng, wildness):
    """A value for `schema`: sound, or with chance `wildness` at each level, at or past an edge."""
    wild = rng.random() < wildness
    kind = schema.get("type")
    if wild and rng.random() < 0.4:
        return rng.choice(ODDITIES)
    if "enum" in schema:
        return rng.choice(TEXTS if wild else schema["enum"])
    if "properties" in schema:
        return draw_object(schema, rng, wildness, wild)
    if "additionalProperties" in schema:
        return {"cpu": draw(schema["additionalProperties"], rng, wildness)}
    if kind == "array":
        return [draw(schema["items"], rng, wildness) for _ in range(rng.randint(not wild, 2))]
    if kind in ("integer", "number"):
        low, high = schema["minimum"], schema["maximum"]
        edges = [low - 1, low, float(low), low + 0.5, high, high + 1]
        return rng.choice(edges if wild else [min(low + step, high) for step in (1, 2, 3)])
    if kind == "boolean":
        return rng.random() < 0.5
    if kind == "object":
        return {"free": rng.choice(ODDITIES)}
    if wild:
        return rng.choice(TEXTS)
    return "https://s3" if "https" in schema.get("pattern", "") else "2"


def draw_object(schema, rng, wildness, wild):
    required = schema.get("required", [])
    names = [n for n in schema["properties"] if (n in required and not wild) or rng.random() < 0.3]
    # A rule requires these of every dataset that has no demonstrations.
    if "demonstrations" in schema["properties"] and rng.random() < 0.8:
        kept = (name for name in names if name != "demonstrations")
        names = list(dict.fromkeys(["simulator", "tasks", "scenesPerTask", *kept]))
    # Few references would be sound by chance: they have a uri, or else a name and nothing more.
    if "uri" in schema["properties"] and not required and not wild:
        *_, by_name = schema["properties"]
        names = rng.choice([[by_name], ["uri", *(name for name in names if name != by_name)]])
    return {name: draw(schema["properties"][name], rng, wildness) for name in names}


def by_kubectl(server, kind, text):
    """The specs that the API server stores, by name."""
    namespace = server.create_namespace()
    server.kubectl("apply", "--namespace", namespace, "-f-", stdin=text, check=False)
    stored = server.list(API_VERSION, kind, namespace)
    return {item["metadata"]["name"]: item["spec"] for item in stored}


def by_cil(text):
    specs = {}
    for document in parse_documents(text.encode()):
        try:
            resource = parse_resource(ALL_KINDS[document["kind"]], document)
        except CilError:
            continue
        specs[resource.metadata.name] = resource.to_json()["spec"]
    return specs


def document(kind, name, spec):
    header = f"apiVersion: {API_VERSION}\nkind: {kind}\nmetadata: {{name: {name}}}"
    return f"---\n{header}\nspec: {spec}\n"


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_random_specs(server, kind):
    rng = random.Random(kind)
    schema = resource_schema(ALL_KINDS[kind])["properties"]["spec"]
    specs = {f"case-{n}": draw(schema, rng, rng.choice([0, 0.05, 0.15])) for n in range(300)}
    text = "".join(document(kind, name, json.dumps(spec)) for name, spec in specs.items())
    theirs, ours = by_kubectl(server, kind, text), by_cil(text)
    assert not [json.dumps(spec) for n, spec in specs.items() if ours.get(n) != theirs.get(n)]
    assert 30 < len(ours) < 270, "the cases should fall on both sides"


SCALARS = [
    *("3e-4", "3.0e-4", "0.0003", ".5", "5.", "1", "1.0", "+1", "-0", "1e3", "1E+3", "1_000"),
    *("1000000", "010", "08", "0o17", "0x1F", "0b11", "1:30", "01443e5", "1e", "0x", "1.2.3"),
    *("y", "Y", "n", "no", "NO", "on", "Off", "yes", "True", "tRue", "~", "null", "Null"),
    *("2026-01-01", "=", "'010'", '"on"', "!!str 1", "[&a 1, *a]", "{1: a}"),
    "{<<: [{a: 1}, {a: 2, b: 2}], b: 3}",
]


def test_scalars_mean_the_same(server):
    spec = (
        "{tasks: [t], scenesPerTask: 1, storage: {uri: x}, simulator: {name: s, options: {v: %s }}}"
    )
    text = "".join(document("CILDataset", f"v{n}", spec % value) for n, value in enumerate(SCALARS))
    theirs, ours = by_kubectl(server, "CILDataset", text), by_cil(text)
    for n, value in enumerate(SCALARS):
        assert json.dumps(ours[f"v{n}"]["simulator"], sort_keys=True) == json.dumps(
            theirs[f"v{n}"]["simulator"], sort_keys=True
        ), value


def test_kubectl_names_the_field_that_it_refuses(server):
    spec = "{tasks: [t], scenesPerTask: 1, storage: {uri: x}, simulator: {name: s}, %s}"
    for mistake, field in [("k: 0", "spec.k"), ("sead: 1", "spec.sead")]:
        text = document("CILDataset", "wrong", spec % mistake)
        result = server.kubectl("apply", "-f-", stdin=text, check=False)
        assert result.returncode == 1
        assert field in result.stderr
