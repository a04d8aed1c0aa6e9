import numpy as np
import pytest

from cil_runtime.api.errors import CilError
from cil_runtime.simulators.toy import Toy
from cil_runtime.simulators.toy.table import PICK_AND_PLACE, PUSH, WAIT
from cil_runtime.spaces import Action


def at(x, y):
    return {"low": [x, y], "high": [x, y]}


def declared(**task):
    toy = Toy({"tasks": {"mine": task}})
    toy.reset("mine", 0)
    return toy


def act(kind, duration, *coordinates):
    return Action(kind, duration, np.array(coordinates, np.float32))


def expert_outcomes(toy):
    outcomes = [toy.step(toy.expert())]
    while not outcomes[-1].success and sum(o.steps for o in outcomes) < toy.max_steps:
        outcomes.append(toy.step(toy.expert()))
    return outcomes


@pytest.mark.parametrize("task", Toy.tasks({}))
def test_the_expert_solves_every_scene(task):
    toy = Toy({})
    for seed in range(100):
        toy.reset(task, seed)
        outcomes = expert_outcomes(toy)
        assert outcomes[-1].success
        assert max(outcome.reward for outcome in outcomes) < toy.success_reward


def test_sorting_needs_both_kinds_every_duration_and_a_varying_number_of_objects():
    toy, counts, actions = Toy({}), set(), []
    for seed in range(50):
        counts.add(len(toy.reset("sort-objects", seed).bodies))
        actions.append(toy.expert())
        while not toy.step(actions[-1]).success:
            actions.append(toy.expert())
    assert counts == {2, 3, 4, 5, 6}
    assert {action.kind for action in actions} == {PUSH, PICK_AND_PLACE}
    assert {action.duration for action in actions} == {0, 1, 2}


@pytest.mark.parametrize(
    ("shape", "action", "x"),
    [
        ("puck", act(PUSH, 0, -0.5, 0, 1, 0), -0.35),
        ("puck", act(PUSH, 2, -0.5, 0, 1, 0), 0.1),
        ("puck", act(PUSH, 2, -0.5, 0, 0.5, 0), -0.2),
        ("puck", act(PUSH, 2, -0.5, 0, -1, 0), -1),
        ("puck", act(PICK_AND_PLACE, 2, -0.5, 0, 0.9, 0), -0.5),
        ("peg", act(PICK_AND_PLACE, 0, -0.5, 0, 0.9, 0), 0),
        ("peg", act(PICK_AND_PLACE, 2, -0.2, 0, 0.9, 0), 0.9),
        ("peg", act(PICK_AND_PLACE, 2, 0.2, 0, 0.9, 0), -0.5),
        ("peg", act(PUSH, 2, -0.5, 0, 1, 0), -0.5),
        ("peg", act(WAIT, 2, 0, 0, 0, 0), -0.5),
    ],
)
def test_motion_depends_on_shape_reach_and_duration(shape, action, x):
    toy = declared(objects=[{"shape": shape, "start": at(-0.5, 0), "goal": at(0, 0.8)}])
    assert toy.step(action).observation.bodies[0, :2] == pytest.approx([x, 0], abs=1e-6)


def test_a_placed_object_stays():
    toy = declared(objects=[{"shape": "peg", "start": at(-0.5, 0), "goal": at(0.5, 0)}])
    assert toy.step(toy.expert()).success
    assert toy.step(act(PICK_AND_PLACE, 2, 0.5, 0, -0.5, 0)).success


def test_a_hidden_goal_leaves_no_trace_after_the_first_frame():
    def play(goal):
        objects = [{"shape": "peg", "start": at(0, 0), "goal": goal}]
        toy = declared(objects=objects, goalShown="firstFrame", delay=6)
        first = toy.reset("mine", 0)
        # A move during the delay must not even shift the hand, which could hold the goal in mind.
        later = toy.step(act(PICK_AND_PLACE, 2, *goal["low"], *goal["low"])).observation
        return first.bodies.tolist(), (later.features.tolist(), later.bodies.tolist())

    (first_a, later_a), (first_b, later_b) = play(at(0.7, 0.1)), play(at(-0.6, 0.3))
    assert first_a != first_b
    assert later_a == later_b


def test_a_declared_success_condition_and_object_count_hold():
    objects = [{"shape": "peg", "count": [9, 9], "goal": at(1, 1)}]
    toy = declared(objects=objects, success={"atLeast": 2, "within": 0.01})
    assert toy.schema.max_bodies == 9
    assert np.sum(np.hypot(*(expert_outcomes(toy)[-1].observation.bodies[:, :2] - 1).T) < 0.01) == 2


def test_wrong_choices_score_below_the_expert():
    toy = Toy({})
    for seed in range(20):
        toy.reset("pick-and-place", seed)
        state, choices = toy.snapshot(), toy.wrong_choices()
        best = toy.step(toy.expert()).reward
        assert choices
        for choice in choices:
            toy.restore(state)
            assert toy.step(choice).reward < best


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"objects": [{"shape": "peg"}]}, "only 0 with a goal"),
        ({"objects": [{"shape": "cube", "goal": {}}]}, r"mine.objects\[0\].shape: .*'puck'"),
        ({"objects": [{"shape": "peg", "gaol": {}}]}, "did you mean 'goal'"),
        ({"objects": [{"shape": "peg", "goal": {"low": [0.9, 0]}}]}, "is past high"),
        ({"objects": [{"shape": "peg", "goal": {}, "count": [3, 2]}]}, "fewest, most"),
        ({"objects": [{"shape": "peg", "goal": {}, "count": [1, 10**9]}]}, "the limit is 64"),
        ({"objects": [{"shape": "peg", "goal": {}}], "success": {"atLeast": 2}}, "needs 2 placed"),
    ],
)
def test_an_impossible_declaration_is_refused(task, message):
    with pytest.raises(CilError, match=message):
        Toy.tasks({"tasks": {"mine": task}})


def test_the_picture_shows_the_object_where_it_is():
    toy = declared(objects=[{"shape": "puck", "start": at(-0.5, 0.5), "goal": at(0.5, -0.5)}])
    picture = toy.render(100)
    assert (picture.shape, picture.dtype) == ((100, 100, 3), np.uint8)
    assert picture[26, 26].tolist() == [0, 114, 178]
    assert picture[73, 26].tolist() == picture[0, 0].tolist()
