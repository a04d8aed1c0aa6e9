"""The chart's monitoring objects, as Helm renders them."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

CHART = Path(__file__).parents[2] / "charts" / "cil-operator"


@pytest.fixture(scope="session")
def render():
    """Renders the release `cil` in `cil-system` with these `monitoring` values."""

    def objects(kind, **monitoring):
        command = ["helm", "template", "cil", CHART, "-n", "cil-system", "-f", "-"]
        values = json.dumps({"monitoring": monitoring})
        result = subprocess.run(command, input=values, capture_output=True, text=True)
        if result.returncode:
            raise ValueError(result.stderr)
        documents = yaml.load_all(result.stdout, yaml.CSafeLoader)
        return [document for document in documents if document and document["kind"] == kind]

    return objects
