import pytest

from tests.generation.scripted import Script
from tests.harness.ray_cluster import shared_ray


@pytest.fixture
def script(tmp_path):
    return Script(tmp_path / "script")


@pytest.fixture(scope="module")
def ray():
    with shared_ray() as env:
        yield env


@pytest.fixture(params=["local", "ray"])
def backend(request):
    """The variables that put a generator's workers on each of the executor's back ends."""
    return request.getfixturevalue("ray") if request.param == "ray" else {}
