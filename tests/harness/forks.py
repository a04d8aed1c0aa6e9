"""Generation on forked workers that inherit nothing from the tests that ran before."""

from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

from cil_runtime.generation.driver import generate
from cil_runtime.generation.forks import ForkedPool
from cil_runtime.messages.job import DatasetJob
from cil_runtime.reporting.reporter import Reporter
from tests.harness.training import FORKS


def generate_forked(job: DatasetJob) -> None:
    """The whole driver. A fork of pytest would hang on the threads of an earlier test's GL."""
    with ProcessPoolExecutor(1, FORKS) as apart:
        apart.submit(_generate, job).result()


def _generate(job: DatasetJob) -> None:
    with closing(ForkedPool(1)) as pool:
        generate(job, Reporter(), pool)
