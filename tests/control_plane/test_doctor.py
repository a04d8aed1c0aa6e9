"""`cil doctor` with a kubeconfig that leads to no cluster."""

import pytest

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.cli.doctor import doctor


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"users: [{token: hunter2",
        b"hunter2",
        b"- a list",
        b"\xff\xfe\x00",
        b"{current-context: a, contexts: 3, clusters: 3, users: 3}",
    ],
)
def test_a_malformed_kubeconfig_is_bad_input_and_is_not_quoted(tmp_path, content):
    path = tmp_path / "config"
    path.write_bytes(content)
    with pytest.raises(CilError, match="no cluster to check") as caught:
        doctor(path)
    assert caught.value.reason is Reason.INVALID_SETTINGS
    assert "hunter2" not in caught.value.message


def test_an_unreadable_kubeconfig_is_named(tmp_path):
    with pytest.raises(CilError, match=f"can't read {tmp_path}"):
        doctor(tmp_path)
