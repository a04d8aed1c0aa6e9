"""`cil validate`."""

import json

from cil_runtime.cli.manifests.ordering import in_dependency_order
from cil_runtime.cli.manifests.reading import read_manifests
from cil_runtime.cli.options import AsJson, Files


def validate(files: Files, as_json: AsJson = False) -> None:
    """Check resources and run nothing. --json prints them with defaults filled in."""
    manifests = read_manifests(files)
    in_dependency_order(manifests, complete=False)
    if as_json:
        print(json.dumps([manifest.resource.to_json() for manifest in manifests], indent=2))
        return
    for manifest in manifests:
        print(f"{manifest} is valid")
