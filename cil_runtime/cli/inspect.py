"""`cil inspect`: describes a stored dataset, run or loop."""

import json
from typing import Annotated

import typer
import yaml

from cil_runtime.api.location import Location
from cil_runtime.cli.options import AsJson, EndpointUrl, Region
from cil_runtime.cli.output import print_table
from cil_runtime.visual.tables import round_rows


def inspect(
    uri: Annotated[str, typer.Argument(help="A resource's storage.uri.")],
    as_json: AsJson = False,
    endpoint_url: EndpointUrl = None,
    region: Region = None,
) -> None:
    """Describe a dataset, a run or a loop: what it holds, how good it is, and its origin."""
    from cil_runtime.cli.stored import open_stored
    from cil_runtime.datasets import Dataset
    from cil_runtime.loops.stored import Loop
    from cil_runtime.visual.facts import describe_dataset, describe_loop, describe_run

    stored, rounds = open_stored(Location(uri=uri, endpoint_url=endpoint_url, region=region)), {}
    if isinstance(stored, Loop):
        facts, rounds = describe_loop(stored), dict(round_rows(stored.history))
    else:
        facts = describe_dataset(stored) if isinstance(stored, Dataset) else describe_run(stored)
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    tables = {
        "task": facts.get("evaluation", facts).pop("tasks", {}),
        "candidate type": facts.pop("candidateTypes", {}),
        "distribution": facts.pop("distributions", {}),
        "validated step": {row.pop("step"): row for row in facts.pop("validations", [])},
        "round": rounds,
    }
    rest = {k: v for k, v in facts.items() if v is not None and k not in ("history", "perEpisode")}
    rest = json.loads(json.dumps(rest), parse_float=lambda text: float(f"{float(text):.4g}"))
    print(
        yaml.safe_dump(rest, sort_keys=False, allow_unicode=True, default_flow_style=None), end=""
    )
    for heading, rows in tables.items():
        if rows:
            print()
            print_table(heading, rows.items())
