import pytest

from tests.harness import s3


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with s3.minio(tmp_path_factory.mktemp("minio")) as server:
        server.create_bucket("lab")
        yield server


@pytest.fixture(scope="module")
def seaweedfs(tmp_path_factory):
    with s3.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as server:
        server.create_bucket("lab")
        yield server
