"""The queue's order, on a clock that the test moves."""

from cil_operator.workqueue import WorkQueue


def test_urgent_work_overtakes_and_each_waits_once_at_its_earliest_time():
    now = [0]
    queue = WorkQueue(lambda: now[0])
    for name, delay in [("late", 9), ("moved", 8), ("soon", 2), ("moved", 1), ("soon", 7)]:
        queue.add(name, delay)
    assert queue.depth() == 0
    now[0] = 10
    queue.add_urgent("new")
    assert [queue.take() for _ in range(queue.depth())] == ["new", "moved", "soon", "late"]


def test_what_is_added_while_taken_waits_until_it_is_done():
    queue = WorkQueue(lambda: 0)
    queue.add("a")
    assert queue.take() == "a"
    queue.add_urgent("a")
    queue.add("b")
    assert queue.take() == "b"
    queue.done("a")
    assert queue.take() == "a"
