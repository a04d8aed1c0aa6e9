"""The generation workload: `python -m cil_runtime.generation`, with its job in the environment."""

import os
import sys

from cil_runtime.api.results import DatasetResult
from cil_runtime.messages.job import DatasetJob
from cil_runtime.reporting.reporter import Reporter, run_workload


def _work(job: DatasetJob, reporter: Reporter) -> DatasetResult:
    # Imported here, so that a failed import is reported like any other failure.
    from cil_runtime.generation.driver import generate

    return generate(job, reporter, os.environ.get("RAY_ADDRESS"))


if __name__ == "__main__":
    sys.exit(run_workload(DatasetJob, _work))
