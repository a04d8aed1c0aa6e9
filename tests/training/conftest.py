import pytest

from tests.harness.datasets import make_dataset


@pytest.fixture(scope="session")
def uneven(tmp_path_factory):
    """The folder of a dataset with two tasks of 8 scenes, from one to about ten frames long."""
    folder = tmp_path_factory.mktemp("uneven")
    make_dataset(folder, tasks=["sort-objects", "push-to-goal"], scenes_per_task=8, continuation=1)
    return folder
