"""Every alert, firing and quiet, under `promtool test rules`."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from cil_runtime.api.status import StatusReason

pytestmark = pytest.mark.prometheus

DOCS = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()
JOB = "cil-system/cil-operator"
RESOURCE = {"namespace": "lab", "name": "push.v2"}
RUN = {"kind": "CILTrainingRun", **RESOURCE}


def series(metric, values, **labels):
    """`values` are a minute apart, in promtool's notation: `a+bxn` is a and n steps of b."""
    pairs = ", ".join(f'{name}="{value}"' for name, value in ({"job": JOB} | labels).items())
    return {"series": f"{metric}{{{pairs}}}", "values": values}


def status(metric, values, **labels):
    return series(f"cil_resource_{metric}", values, **RUN | labels)


def workload(metric, values, **labels):
    return series(f"cil_{metric}", values, **RUN | labels)


def kept(**per_minute):
    return [
        workload("selection_rows_kept_total", f"0+{rows}x30", **{"class": name})
        for name, rows in per_minute.items()
    ]


class Case(NamedTuple):
    """`fires` is the first minute at which the alert fires, or None if it never may."""

    alert: str
    story: str
    series: list
    fires: int | None = None
    description: str = ""


RUNNING = status("phase", "1x120", phase="Running")
TRAINING = workload("training_steps_total", "0+100x120")
CASES = [
    Case(
        "CILStalled",
        "progress stops",
        [status("progress_age_seconds", "0+60x30")],
        fires=12,
        description="CILTrainingRun lab/push.v2 has made no progress for 12m 0s.",
    ),
    Case("CILStalled", "slow progress", [status("progress_age_seconds", "0+60x9 0+60x9 0+60x9")]),
    Case("CILStalled", "another release's", [status("progress_age_seconds", "9999x30", job="x")]),
    Case(
        "CILBlocked",
        "KubeRay is missing",
        [status("reason", "1x30", reason="KubeRayNotInstalled")],
        fires=15,
        description="CILTrainingRun lab/push.v2 is held up with the reason KubeRayNotInstalled.",
    ),
    Case("CILBlocked", "a long dataset", [status("reason", "1x60", reason="WaitingForDependency")]),
    Case("CILBlocked", "a long queue", [status("reason", "1x60", reason="Queued")]),
    Case(
        "CILFailed",
        "out of retries",
        [
            status("phase", "0x4 1x20", phase="Failed"),
            status("reason", "1x4 stale", reason="Working"),
            status("reason", "_x5 1x20", reason="OutOfMemory"),
        ],
        fires=6,
        description="CILTrainingRun lab/push.v2 has failed with the reason OutOfMemory.",
    ),
    Case(
        "CILFailed",
        "it succeeds",
        [status("phase", "0x30", phase="Failed"), status("reason", "1x30", reason="Succeeded")],
    ),
    Case(
        "CILRetrying",
        "two failures, with an operator restart between them",
        [
            RUNNING,
            status("failures", "0x4 1x4 stale", pod="old"),
            status("failures", "_x11 1x3 2x20", pod="new"),
        ],
        fires=16,
        description="CILTrainingRun lab/push.v2 has lost 2 attempts in the last hour.",
    ),
    Case("CILRetrying", "two failures far apart", [RUNNING, status("failures", "0x4 1x70 2x40")]),
    Case(
        "CILRetrying",
        "it went on to succeed",
        [status("phase", "1x4 0x60", phase="Running"), status("failures", "0 0 1 1 1 2x60")],
    ),
    Case(
        "CILCheckpointStale",
        "training goes on unsaved",
        [TRAINING, workload("training_checkpoint_age_seconds", "0+60x120")],
        fires=67,
        description="CILTrainingRun lab/push.v2 last wrote a checkpoint 1h 7m 0s ago.",
    ),
    Case(
        "CILCheckpointStale",
        "a checkpoint every 50 minutes",
        [TRAINING, workload("training_checkpoint_age_seconds", "0+60x49 0+60x49 0+60x20")],
    ),
    Case(
        "CILCheckpointStale",
        "the run has ended",
        [
            workload("training_steps_total", "0+100x10 1000x110"),
            workload("training_checkpoint_age_seconds", "0x10 0+60x110"),
        ],
    ),
    Case(
        "CILAdvantagesMostlyZero",
        "most groups tie",
        kept(oracle=100, positive=50, negative=50, zero=400),
        fires=11,
        description="In CILTrainingRun lab/push.v2, 80% of the rows kept beside the oracle "
        "have no advantage.",
    ),
    Case("CILAdvantagesMostlyZero", "a few tie", kept(oracle=9, positive=30, negative=9, zero=6)),
    Case("CILAdvantagesMostlyZero", "cloning", kept(oracle=0, positive=0, negative=0, zero=0)),
    Case("CILOperatorDown", "scrapes fail", [series("up", "1x4 0x20")], fires=10),
    Case(
        "CILOperatorDown",
        "its pod is gone, and another release's is up",
        [series("up", "1x4 stale"), series("up", "1x30", job="other/cil-operator")],
        fires=10,
    ),
    Case(
        "CILOperatorDown",
        "a restart",
        [series("up", "1x4 0 stale", pod="old"), series("up", "_x7 1x130", pod="new")],
    ),
]


@pytest.fixture(scope="module")
def rule_file(render, tmp_path_factory):
    (manifest,) = render("PrometheusRule", alerts={"enabled": True})
    path = tmp_path_factory.mktemp("rules") / "rules.yaml"
    path.write_text(yaml.safe_dump(manifest["spec"]))
    return path


@pytest.fixture(scope="module")
def rules(rule_file):
    return {
        rule["alert"]: rule for rule in yaml.safe_load(rule_file.read_text())["groups"][0]["rules"]
    }


def promtool(*arguments):
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def firing(case, rule):
    """The one alert that `case` should raise, with its annotations filled in."""
    if case.alert == "CILOperatorDown":
        return {"exp_labels": rule["labels"], "exp_annotations": rule["annotations"]}
    labels = RUN
    if reason := re.search(r"with the reason (\w+)", case.description):
        labels = labels | {"reason": reason[1]}
    runbook = re.sub(
        r"{{ \$labels\.(\w+) }}", lambda m: labels[m[1]], rule["annotations"]["runbook"]
    )
    annotations = rule["annotations"] | {"description": case.description, "runbook": runbook}
    return {"exp_labels": labels | rule["labels"], "exp_annotations": annotations}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.alert}: {case.story}")
def test_alert(case, rules, rule_file, tmp_path):
    expected = {minute: [] for minute in range(case.fires or 120)}
    if case.fires:
        expected[case.fires] = [firing(case, rules[case.alert])]
    checks = [
        {"alertname": case.alert, "eval_time": f"{minute}m", "exp_alerts": alerts}
        for minute, alerts in expected.items()
    ]
    test = {"interval": "1m", "input_series": case.series, "alert_rule_test": checks}
    path = tmp_path / "test.yaml"
    path.write_text(yaml.safe_dump({"rule_files": [str(rule_file)], "tests": [test]}))
    promtool("test", "rules", path)


def test_every_alert_is_valid_documented_and_tested_both_ways(rules, rule_file):
    promtool("check", "rules", rule_file)
    assert {case.alert for case in CASES if case.fires} == rules.keys()
    assert {case.alert for case in CASES if not case.fires} == rules.keys()
    documented = dict(re.findall(r"^\| `(CIL\w+)` \| (\w+) \|", DOCS, re.MULTILINE))
    assert documented == {name: rule["labels"]["severity"] for name, rule in rules.items()}


def test_the_rules_name_only_metrics_and_reasons_that_exist(rules):
    text = " ".join(rule["expr"] for rule in rules.values())
    assert set(re.findall(r"cil_\w+", text)) <= set(re.findall(r"^\| `(cil_\w+)`", DOCS, re.M))
    assert set(re.search(r'reason=~"(.*?)"', text)[1].split("|")) <= set(StatusReason)
