"""The chart's Grafana dashboards, as code."""

import json
from collections.abc import Iterator

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards import dataset, fleet, loop, training


def dashboard_files() -> Iterator[tuple[str, str]]:
    """The name and the JSON of each."""
    for module in (fleet, dataset, training, loop):
        board = module.build_dashboard()
        yield f"{board.uid}.json", json.dumps(board, cls=JSONEncoder, indent=2) + "\n"
