"""Writes each dashboard's JSON into the chart."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards import dataset, fleet, training

FOLDER = Path(__file__).parents[1] / "charts" / "cil-operator" / "dashboards"


def generate() -> dict[str, str]:
    """The text of each file, by name."""
    boards = (module.build_dashboard() for module in (fleet, dataset, training))
    return {f"{b.uid}.json": json.dumps(b, cls=JSONEncoder, indent=2) + "\n" for b in boards}


if __name__ == "__main__":
    for name, text in generate().items():
        (FOLDER / name).write_text(text)
