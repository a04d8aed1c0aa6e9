import pytest


@pytest.fixture(autouse=True)
def sample_versions(monkeypatch):
    """The packages that `gymnasium` says it runs on: those that made the samples.

    A dataset is neither grown nor replayed under others. With these, the samples meet the physics
    of whichever are installed.
    """
    versions = {"gymnasium": "1.4.0", "mujoco": "3.3.0"}
    monkeypatch.setattr("cil_runtime.simulators.gymnasium.simulator.version", versions.__getitem__)
    return versions
