import pytest

from cil_runtime.simulators.check import check_simulator

FAULTY = "tests.simulators.faulty"


def test_toy_passes():
    sort, push = check_simulator("toy", {}, ["sort-objects", "push-to-goal"])
    assert (sort.problem, push.problem) == (None, None)
    assert sort.snapshots > 6


def test_state_that_leaks_between_tasks_is_named():
    results = check_simulator(f"{FAULTY}:KeepsFirstTask", {}, ["sort-objects", "push-to-goal"])
    assert "state leaks from the task push-to-goal" in next(results).problem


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
        ("ExpertAdvances", ["expert() changed the simulator's state"]),
        ("NoOpTakesTime", ["no_op() changed the simulator's state"]),
        ("DrawsWrongChoices", ["wrong_choices() changed the simulator's state"]),
        ("ReusesAction", ["overwrote an action that expert() had returned"]),
        ("RestoresInPlace", ["restore(): it overwrote an observation"]),
        ("ScalesItsAction", ["overwrote an action"]),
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
