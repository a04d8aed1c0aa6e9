"""The pure decisions, as tables. Time is an argument, so nothing here waits."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from cil_operator.backends import read_child
from cil_operator.decisions.dependencies import find_cycle
from cil_operator.decisions.facts import Child, Facts, Pod, because
from cil_operator.decisions.lifecycle import decide
from cil_operator.decisions.schedule import seconds_until_report_is_read
from cil_operator.owner import Owner
from cil_operator.reconcile import read_status
from cil_operator.settings import Timing
from cil_runtime.api.errors import Reason
from cil_runtime.api.resources import ALL_KINDS
from cil_runtime.api.status import Attempt, StatusReason
from cil_runtime.cli.local.status import status_of
from cil_runtime.messages.report import Report
from tests.harness.control_plane import RESULTS, dataset, training_run
from tests.harness.loops import online_loop

START = datetime(2026, 1, 1, tzinfo=UTC)
TIMING = Timing(retry_backoff_seconds=10)
EVICTED = because(StatusReason.EVICTED, "evicted")
OOM = because(StatusReason.OUT_OF_MEMORY, "oom")
EXITED = because(StatusReason.POD_FAILED, "exit 1")
FAILED = because(StatusReason.CHILD_FAILED, "failed")


class Story:
    """One resource over time, in a cluster that is a few variables."""

    def __init__(self, manifest):
        self.manifest, self.generation, self.now = manifest, 1, START
        self.kind = manifest["kind"]
        self.status = read_status({"kind": self.kind})
        self.child, self.pods, self.said = None, [], None

    @property
    def owner(self):
        return Owner(ALL_KINDS[self.kind].model_validate(self.manifest), "uid", self.generation)

    def edit(self, **spec):
        self.manifest["spec"] |= spec
        self.generation += 1

    def reconcile(self, after=0):
        """Decide and apply, as the reconciler does. Returns the phase and its reason."""
        self.now += timedelta(seconds=after)
        owner = self.owner
        seen = Facts(owner, self.status, self.now, TIMING, self.child, None, self.pods, self.said)
        self.resolution = decide(seen)
        if self.resolution.start:
            record = Attempt(
                child="child",
                spec_digest=owner.spec_digest,
                generation=owner.generation,
                scenes_per_task=self.manifest["spec"].get("scenesPerTask"),
            )
            self.child, self.said = Child(owner.child_kinds[0], "child", "uid", record), None
            seen = replace(seen, new_child=self.child, report=None)
            self.resolution = decide(seen)
        self.status = type(self.status).model_validate(self.resolution.status.to_json())
        self.next_reconcile = self.resolution.wait
        if self.resolution.release:
            self.child, self.pods = None, []
        return self.status.phase.value, self.status.conditions[0].reason

    def say(self, **fields):
        times = {"heartbeat": self.now, "progressedAt": self.now}
        self.said = Report(attempt=self.status.attempts, **times | fields)

    def fail(self, reason):
        self.say(error={"reason": reason, "message": "boom"})

    def run(self, after=0):
        self.reconcile(after)
        roles = ("rank", "rank") if self.kind == "CILTrainingRun" else ("head", "worker")
        attempt = str(self.status.attempts)
        self.pods = [Pod("a", "a", attempt, roles[0]), Pod("b", "b", attempt, roles[1])]
        self.say()
        assert self.reconcile() == ("Running", "Working")
        return self

    def crash(self):
        self.pods[0] = replace(self.pods[0], crash=OOM)
        return self.reconcile()


GONE = "gone"
LEAVING = {"deleted_at": START}


@pytest.mark.parametrize(
    ("resource", "first", "second", "error", "ending", "cause"),
    [
        # For a dataset the first pod is the Ray head, and the second a worker.
        (training_run, {"crash": EXITED}, {}, None, None, "PodFailed"),
        (training_run, {"crash": EXITED}, {"crash": OOM}, "UnexpectedError", FAILED, "OutOfMemory"),
        (training_run, {"crash": OOM}, {"eviction": EVICTED}, None, FAILED, "Evicted"),
        (training_run, {"crash": EXITED}, GONE, "UnexpectedError", FAILED, "PodDeleted"),
        (training_run, {}, LEAVING, None, None, "PodDeleted"),
        (training_run, {}, {"uid": "its replacement"}, None, None, "PodDeleted"),
        (training_run, {"crash": EXITED}, {}, "StorageUnavailable", FAILED, "StorageUnavailable"),
        (training_run, {"crash": EXITED}, {}, "Interrupted", FAILED, "PodFailed"),
        (training_run, {"eviction": EVICTED}, {}, "NonFiniteLoss", None, "NonFiniteLoss"),
        (training_run, {}, {"attempt": "0", "crash": OOM}, None, None, "PodDeleted"),
        (training_run, {}, {}, None, FAILED, "ChildFailed"),
        (dataset, {}, {"crash": OOM}, None, None, None),
        (dataset, {}, {"eviction": EVICTED}, None, None, None),
        (dataset, {}, GONE, None, None, None),
        (dataset, {}, {"crash": OOM}, "WorkerLost", None, "OutOfMemory"),
        (dataset, {}, {"eviction": EVICTED}, "WorkerLost", None, "Evicted"),
        (dataset, {"crash": EXITED}, {}, None, None, "PodFailed"),
        (dataset, GONE, {}, None, None, "PodDeleted"),
        # KubeRay has taken the cluster down after a failure, which is no eviction.
        (dataset, GONE, GONE, "StorageUnavailable", FAILED, "StorageUnavailable"),
        (dataset, LEAVING | {"crash": EXITED}, GONE, None, FAILED, "ChildFailed"),
    ],
)
def test_the_cause_is_told_from_its_symptoms(resource, first, second, error, ending, cause):
    story = Story(resource()).run()
    changes = zip(story.pods, (first, second), strict=True)
    story.pods = [replace(pod, **change) for pod, change in changes if change != GONE]
    story.child = replace(story.child, ending=ending)
    if error:
        story.fail(error)
    story.reconcile()
    story.reconcile(after=TIMING.settle_seconds)
    assert [e.reason for e in story.status.errors or []] == ([cause] if cause else [])
    assert bool(story.status.failures) == (cause not in (None, "Evicted", "PodDeleted"))


def test_a_crashed_rank_is_named_after_its_peers_have_been_deleted():
    story = Story(training_run()).run()
    story.child = replace(story.child, kind="TrainJob", ending=FAILED)
    story.pods = [replace(story.pods[1], crash=EXITED)]
    story.fail("UnexpectedError")
    story.reconcile()
    story.reconcile(after=TIMING.settle_seconds)
    assert story.status.errors[0].message == "Pod b was the first to fail. Reported: boom"


def test_a_rank_that_a_signal_killed_is_the_cause_and_not_the_peer_that_lost_it():
    story = Story(training_run()).run()
    killed = because("PodFailed", "Its last output:\nRank 1 was killed by SIGSEGV.\nin draw")
    story.pods = [replace(story.pods[0], crash=EXITED), replace(story.pods[1], crash=killed)]
    story.fail("UnexpectedError")
    story.reconcile()
    story.reconcile(after=TIMING.settle_seconds)
    assert story.status.errors[0].message == killed.message


@pytest.mark.parametrize("noticed", [True, False])
def test_a_job_that_fails_on_the_pods_that_its_queue_ended_uses_no_retry(noticed):
    story = Story(training_run(retries=0))
    story.reconcile()
    if noticed:
        story.run().child = replace(story.child, queued=True)
        story.reconcile()
    failed = {
        "type": "Failed",
        "status": "True",
        "message": "a is failed because 2 Worker replica(s) failed.",
    }
    body = {"kind": "PyTorchJob", "metadata": {"name": "a", "uid": "b"}, "spec": {}}
    story.child, story.pods = read_child(body | {"status": {"conditions": [failed]}}), []
    assert story.reconcile(after=5) == ("Pending", "PodDeleted")
    assert story.status.failures is None


@pytest.mark.parametrize("setback", ["requeued", "evicted"])
def test_the_startup_deadline_counts_every_admission_since_the_work_last_ran(setback):
    story = Story(training_run(deadlines={"startupSeconds": 100}))

    def start_in_vain():
        if setback == "requeued":
            story.child = replace(story.child, queued=True)
        else:
            story.pods = [Pod("a", "a", str(story.status.attempts), "rank", eviction=EVICTED)]
        story.reconcile(after=40)
        story.child = story.child and replace(story.child, queued=False)
        assert story.reconcile(after=10_000) == ("Pending", "Starting")

    story.reconcile()
    start_in_vain()
    story.run()
    for _ in range(3):
        start_in_vain()
    assert story.reconcile(after=19) == ("Pending", "Starting")
    assert story.next_reconcile == 1
    assert story.reconcile(after=1) == ("Failed", "StartupDeadlineExceeded")


def test_each_round_of_a_loop_has_all_its_retries_and_its_whole_deadline():
    limits = {"retries": 1, "deadlines": {"totalSeconds": 100}}
    story = Story(online_loop(rounds=9, dataset=limits)).run()
    for number in (1, 2, 3):
        assert story.crash() == ("Pending", "OutOfMemory")
        story.run(after=10).say(loop={"history": [{"round": n + 1} for n in range(number)]})
        assert story.reconcile(after=90) == ("Running", "Working")
    assert story.reconcile(after=99)[0] == "Running"
    assert story.reconcile(after=1) == ("Failed", "TotalDeadlineExceeded")


def test_a_symptom_waits_for_the_kubelet_to_name_the_cause():
    story = Story(training_run()).run()
    story.fail("UnexpectedError")
    assert story.reconcile() == ("Running", "Working")
    assert story.next_reconcile == TIMING.settle_seconds
    story.now += timedelta(seconds=2)
    assert story.crash() == ("Pending", "OutOfMemory")


@pytest.mark.parametrize("reason", Reason)
def test_only_curable_errors_are_retried(reason):
    story = Story(dataset()).run()
    story.fail(reason)
    story.reconcile()
    phase = "Pending" if reason.retryable else "Failed"
    assert story.reconcile(after=TIMING.settle_seconds) == (phase, reason)


def test_the_backoff_doubles_to_a_cap_and_the_first_error_stays():
    story = Story(training_run(retries=8)).run()
    for attempt, wait in enumerate([10, 20, 40, 80, 160, 300, 300, 300], start=1):
        story.crash()
        story.reconcile(after=wait - 1)
        assert (story.status.attempts, story.next_reconcile) == (attempt, 1)
        story.run(after=1)
    assert story.crash() == ("Failed", "OutOfMemory")
    assert [error.attempt for error in story.status.errors] == [1, 5, 6, 7, 8, 9]


@pytest.mark.parametrize(
    ("change", "restarts"),
    [
        ({"retries": 9}, False),
        ({"deadlines": {"stallSeconds": 99}}, False),
        ({"workers": {"replicas": 3}}, True),
        ({"pod": {"image": "other"}}, True),
        ({"scenesPerTask": 9}, True),
    ],
)
def test_only_edits_that_a_running_attempt_cannot_take_up_restart_it(change, restarts):
    story = Story(dataset(retries=0)).run()
    story.edit(**change)
    story.reconcile()
    story.reconcile()
    assert (story.status.attempts, story.status.failures) == (1 + restarts, None)


def test_growth_as_an_attempt_finishes_is_never_ready():
    story = Story(dataset()).run()
    story.say(finished=True, **RESULTS["CILDataset"])
    story.edit(scenesPerTask=9)
    assert story.reconcile()[0] == "Pending"
    story.reconcile()
    assert story.status.latest_attempt.scenes_per_task == 9


def test_an_edit_gives_a_failed_resource_all_its_retries_again():
    story = Story(training_run(retries=1)).run()
    story.crash()
    assert story.run(after=10).crash()[0] == "Failed"
    story.edit(workers={"resources": {"limits": {"memory": "8Gi"}}})
    story.reconcile()
    assert story.run().crash()[0] == "Pending"
    assert story.status.failures == 3


def test_the_total_deadline_leaves_out_queueing_and_suspension():
    story = Story(dataset(deadlines={"totalSeconds": 100})).run()
    story.child = replace(story.child, queued=True)
    assert story.reconcile(after=30) == ("Pending", "Queued")
    story.child = replace(story.child, queued=False)
    assert story.reconcile(after=10_000) == ("Pending", "Starting")
    story.edit(suspend=True)
    assert story.reconcile(after=30) == ("Suspended", "Suspended")
    story.edit(suspend=False)
    story.run(after=10_000)
    assert story.next_reconcile == 40
    assert story.reconcile(after=39)[0] == "Running"
    assert story.reconcile(after=1) == ("Failed", "TotalDeadlineExceeded")


def test_a_stall_is_timed_by_the_operators_clock_and_only_progress_ends_it():
    story = Story(dataset(deadlines={"stallSeconds": 60})).run()
    long_ago = START - timedelta(days=1)
    story.say(progressedAt=long_ago)
    assert story.reconcile(after=5000)[0] == "Running"
    for after in (59, 1):
        story.say(progressedAt=long_ago)
        assert story.reconcile(after)[0] == "Running"
    assert story.reconcile(after=TIMING.settle_seconds) == ("Pending", "NoProgress")


def test_a_pod_on_a_lost_node_holds_up_the_next_attempt_for_five_minutes():
    story = Story(training_run()).run()
    story.crash()
    story.pods = [Pod("b", "b", "1", "rank", deleted_at=story.now)]
    assert story.reconcile(after=300) == ("Pending", "ReleasingPods")
    assert story.reconcile(after=1) == ("Pending", "Starting")


def test_counters_never_go_back_and_side_stages_leave_progress_alone():
    story = Story(training_run()).run()
    story.say(stage="training", done=6, total=10, secondsLeft=9000, counters={"sampler_frames": 9})
    story.reconcile()
    assert (story.status.progress, story.status.time_left) == ("60%", "2h")
    story.say(stage="validating", done=0, total=5, secondsLeft=1, counters={"sampler_frames": 2})
    story.reconcile()
    assert (story.status.progress, story.status.time_left) == ("60%", None)
    assert story.status.counters == {"sampler_frames": 9}


@pytest.mark.parametrize("resource", [dataset, training_run])
def test_a_report_sets_only_the_metrics_of_its_own_kind(resource):
    story = Story(resource()).run()
    story.say(
        counters={"writer_scenes": 1, "training_steps": 1},
        gauges={"writer_committed_bytes": 1, "training_loss": 1},
    )
    story.reconcile()
    prefix = "writer" if resource is dataset else "training"
    names = [*story.status.counters, *story.status.gauges]
    assert [name.partition("_")[0] for name in names] == [prefix, prefix]


def test_pods_that_outlast_their_readmission_cost_neither_a_retry_nor_the_admission():
    story = Story(training_run()).run()
    story.child = replace(story.child, queued=True)
    story.pods = [replace(pod, deleted_at=story.now) for pod in story.pods]
    story.reconcile(after=1)
    story.child = replace(story.child, queued=False)
    assert story.reconcile(after=1) == ("Pending", "Queued")
    story.fail("Interrupted")
    story.pods = []
    assert story.reconcile(after=1) == ("Pending", "Starting")
    assert story.reconcile(after=60) == ("Pending", "Starting")
    story.run()
    assert (story.status.attempts, story.status.errors) == (1, None)


@pytest.mark.parametrize(
    ("submitters", "working", "reason"),
    [
        ([{"crash": EXITED}] * 3, False, "PodFailed"),
        ([{"crash": OOM}] * 3, False, "OutOfMemory"),
        ([{"crash": EXITED}] * 2, False, "Starting"),
        ([{"crash": EXITED, "eviction": EVICTED}] * 9, False, "Starting"),
        ([{"crash": EXITED} | LEAVING] * 9, False, "Starting"),
        ([{"crash": EXITED}] * 9, True, "Working"),
    ],
)
def test_a_submitter_fails_an_attempt_only_by_never_submitting(submitters, working, reason):
    story = Story(dataset())
    story.reconcile()
    story.pods = [Pod("s", "s", "1", "submitter", **state) for state in submitters]
    if working:
        story.say()
    story.reconcile()
    assert story.reconcile(after=TIMING.settle_seconds)[1] == reason


def test_progress_is_read_less_often_as_the_fleet_grows_but_news_never_waits():
    story = Story(dataset())
    story.reconcile()
    starting, running = story.status, story.run().status
    assert seconds_until_report_is_read(story.said, running, 3) < 3
    for count in (1, 50, 500):
        assert count / seconds_until_report_is_read(story.said, running, count) < 10
    assert seconds_until_report_is_read(story.said, starting, 500) < 1
    for news in (finished, lambda story: story.fail("WorkerLost")):
        news(story)
        assert seconds_until_report_is_read(story.said, running, 500) < 1


@pytest.mark.parametrize("resource", [dataset, training_run])
@pytest.mark.parametrize("event", ["finished", "failed"])
def test_cil_run_gives_the_status_that_the_operator_does(resource, event):
    story = Story(resource()).run()
    work = {"stage": "training", "done": 1, "total": 3, "counters": {"training_steps": 1}}
    error = {"error": {"reason": "AccessDenied", "message": "no"}}
    story.say(**work | (error if event == "failed" else {"finished": True, **RESULTS[story.kind]}))
    story.reconcile()
    internal = {"latest_attempt", "active_seconds", "errors", "failures"}
    local = status_of(story.owner.resource, story.said)
    assert local.model_dump(exclude=internal) == story.status.model_dump(exclude=internal)


def finished(story):
    story.say(finished=True, **RESULTS[story.kind])


@pytest.mark.parametrize(
    ("event", "holds"),
    [
        (lambda story: None, {"Reconciling"}),
        (finished, {"Ready"}),
        (lambda story: story.fail("AccessDenied"), {"Stalled"}),
        (lambda story: story.edit(suspend=True), set()),
    ],
)
def test_conditions_agree_and_reconciling_again_changes_nothing(event, holds):
    story = Story(training_run()).run()
    event(story)
    story.reconcile(after=1)
    status = story.status
    assert {c.type for c in status.conditions if c.status == "True"} == holds
    assert {c.observed_generation for c in status.conditions} == {story.generation}
    story.reconcile(after=100)
    assert (story.status, story.resolution.events) == (status, [])


@pytest.mark.parametrize(
    ("edges", "cycle"),
    [
        ({"a": "a"}, "aa"),
        ({"a": "bc", "c": "d", "d": "a"}, "acda"),
        ({"a": "bc", "b": "d", "c": "d"}, None),
        ({"a": "b", "b": "c", "c": "b"}, None),
    ],
)
def test_a_cycle_is_found_only_from_inside_it(edges, cycle):
    assert find_cycle("a", lambda key: edges.get(key, "")) == (cycle and list(cycle))
