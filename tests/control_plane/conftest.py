import pytest

from tests.harness.apiserver import api_server, upstream_crds
from tests.harness.control_plane import EVERYWHERE, RESTRICTED, Operator, Workload, install_chart


@pytest.fixture(scope="package")
def api(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("apiserver")) as server:
        server.install_crds(upstream_crds())
        install_chart(server, "--set=retryBackoffSeconds=0", EVERYWHERE)
        server.start_controllers()
        yield server


@pytest.fixture(scope="package")
def operator(api):
    with Operator(api, settleSeconds=1, lingerSeconds=1) as running:
        yield running


@pytest.fixture
def namespace(api):
    return api.create_namespace(labels=RESTRICTED)


@pytest.fixture
def apply(api, operator, namespace):
    """Applies a resource in this test's namespace, where Pod Security is `restricted`."""
    return lambda manifest: Workload(api, namespace, manifest)
