"""What one worker is sent, and how long it is given, against an actor that never answers."""

from unittest import mock

import pytest

from cil_runtime.generation.plan import Unit
from cil_runtime.generation.slot import Assignment, Slot


@pytest.fixture
def slot():
    slot = Slot(mock.Mock(__ray_ready__=mock.Mock()), settings=None)
    assert not slot.has_room
    slot.calls.clear()
    return slot


def send(slot, pace, scenes=10, **state):
    slot.assignments.append(Assignment(Unit("task", range(scenes)), **state))
    slot.advance(slot.assignments[-1], pace)
    return slot.calls[-1]


def test_a_short_unit_is_one_call_and_one_more_may_wait_behind_it(slot):
    assert send(slot, 0.01).assignment.closed
    assert slot.has_room
    send(slot, 0.01)
    assert not slot.has_room


@pytest.mark.parametrize("pace", [None, 2.0])
def test_nothing_waits_behind_a_call_that_may_be_long(slot, pace):
    assert not send(slot, pace, scenes=1).assignment.closed
    assert not slot.has_room


def test_a_slow_store_holds_up_the_work_after_four_units(slot):
    for _ in range(4):
        assert slot.accepts(Assignment(Unit("task", range(1))))
        send(slot, 0.01)
    assert not slot.accepts(Assignment(Unit("task", range(1))))


def test_a_lost_workers_unit_is_played_alone_and_scene_by_scene(slot):
    assert send(slot, 0.01, scene_by_scene=True).scenes == range(1)
    assert slot.time_allowed(600) == 600
    assert not slot.accepts(Assignment(Unit("task", range(1))))


@pytest.mark.parametrize(("pace", "seconds"), [(0.01, 61), (2, 121), (300, 601), (None, 600)])
def test_a_silent_worker_is_given_up_on_by_the_pace_so_far(slot, pace, seconds):
    send(slot, pace)
    assert slot.time_allowed(600) == seconds
