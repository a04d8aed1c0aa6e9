import pytest

from cil_runtime.simulators.check import check_simulator

FAULTY = "tests.simulators.faulty"


def test_toy_passes():
    [result] = check_simulator("toy", {}, ["sort-objects"])
    assert result.problem is None
    assert result.snapshots > 6


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ForgetsClock", ["snapshot is incomplete", "after restoring frame"]),
        ("OmitsDrift", ["snapshot is incomplete", "the reward is"]),
        ("ForgetsExpertPhase", ["snapshot is incomplete", "the expert's action"]),
        ("KeepsStateInMemory", ["in a fresh process", "snapshot is incomplete", "KeyError"]),
        ("IgnoresSeed", ["don't determine the scene", "'x' of body 0"]),
        ("SeedsByProcess", ["in a fresh process", "don't determine the scene"]),
        ("ReusesBuffer", ["overwrote an observation"]),
        ("ShortFeatures", ["reset()", "features has shape (3,)", "(4,)"]),
        ("DoubleBodies", ["bodies must be a float32 array, not float64"]),
        ("NanReward", ["step()", "the reward is nan"]),
        ("WildExpert", ["expert()", "leave [-1, 1]"]),
        ("LowSuccessReward", ["above success_reward"]),
        ("NumericVersion", ["version is 2, not a str"]),
        ("Raises", ["the solver diverged"]),
    ],
)
def test_a_broken_promise_is_named(name, words):
    [result] = check_simulator(f"{FAULTY}:{name}", {}, ["remember-goal"])
    for word in words:
        assert word in result.problem
