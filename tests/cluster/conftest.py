"""The cluster that these tests share: the test node, or the one that CIL_TEST_KUBECONFIG names."""

import os
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from cil_runtime.api.location import Location
from tests.harness.cluster import Cluster
from tests.harness.control_plane import OPERATOR_NAMESPACE, RELEASE
from tests.harness.datasets import make_dataset
from tests.harness.images import Images, build_images
from tests.harness.lab import S3_NAMESPACE, Lab, Minio, install_operator
from tests.harness.node import Node, running_node
from tests.harness.s3 import use_credentials
from tests.harness.scenarios import SOURCE


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.timeout(3600))


@pytest.fixture(scope="package")
def bare_cluster(tmp_path_factory):
    """A cluster with KubeRay and both training back ends, and the images that it can run."""
    with ExitStack() as stack:
        if kubeconfig := os.environ.get("CIL_TEST_KUBECONFIG"):
            names = [os.environ[f"CIL_TEST_{n}_IMAGE"] for n in ("OPERATOR", "RUNTIME", "MINIO")]
            cluster = Cluster(kubeconfig, tmp_path_factory.mktemp("cluster"))
            # Fails if either exists: the tests kill only an operator that they installed.
            for namespace in (OPERATOR_NAMESPACE, S3_NAMESPACE):
                cluster.kubectl("create", "namespace", namespace)
                stack.callback(cluster.kubectl, "delete", "namespace", namespace)
            uninstall = ("uninstall", RELEASE, "--namespace", OPERATOR_NAMESPACE)
            stack.callback(cluster.helm, *uninstall, "--ignore-not-found")
            yield cluster, Images(*names)
        elif os.environ.get("CIL_TEST_KEPT_NODE"):
            node, images = Node(), build_images()
            node.load_images(images)
            yield node, images
        else:
            yield stack.enter_context(running_node())


@pytest.fixture(scope="package")
def cluster(bare_cluster):
    install_operator(*bare_cluster)
    return bare_cluster[0]


@pytest.fixture(scope="package")
def minio(bare_cluster):
    cluster, images = bare_cluster
    with pytest.MonkeyPatch.context() as patch:
        use_credentials(patch, Minio)
        yield Minio(cluster, images.minio)


@pytest.fixture
def lab(cluster, minio):
    with closing(Lab(cluster, minio, "restricted")) as lab:
        yield lab


@pytest.fixture(params=["PyTorchJob", "TrainJob"])
def backend(request):
    return request.param


@pytest.fixture(scope="package")
def source(cluster, minio):
    """Where a small dataset is stored, for runs to read."""
    with closing(Lab(cluster, minio, "restricted")) as lab, minio.forwarded() as url:
        stored = lab.storage("source")
        make_dataset(Location(uri=stored["uri"], endpoint_url=url), **SOURCE)
    return stored
