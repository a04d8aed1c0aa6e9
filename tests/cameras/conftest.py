import pytest

from tests.harness.datasets import make_dataset


@pytest.fixture(scope="session")
def pictured(tmp_path_factory):
    """A small dataset of two colours, with pictures of 16 pixels."""
    where = tmp_path_factory.mktemp("pictured")
    cameras = [{"name": "default", "size": 16}]
    make_dataset(where, tasks=["fetch-red", "fetch-blue"], k=4, continuation=1, cameras=cameras)
    return where
