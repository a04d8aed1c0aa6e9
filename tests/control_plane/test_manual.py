"""The manual against the code."""

import re

import yaml

from cil_runtime.api.errors import Reason
from cil_runtime.api.resources import CILDataset
from cil_runtime.api.status import StatusReason
from cil_runtime.crds.definitions import resource_schema
from tests.harness.apiserver import REPOSITORY


def first_column(text):
    cells = re.findall(r"^\| (`.*?) \|", text, flags=re.MULTILINE)
    return [name for cell in cells for name in re.findall(r"`(.*?)`", cell)]


def section(page, heading):
    text = (REPOSITORY / "docs" / page).read_text()
    return text.partition(f"## {heading}\n")[2].partition("\n## ")[0]


def test_troubleshooting_has_each_reason_once_and_in_the_right_section():
    listed = first_column((REPOSITORY / "docs/troubleshooting.md").read_text())
    assert sorted(listed) == sorted([*Reason, *StatusReason])
    retried = first_column(section("troubleshooting.md", "An attempt failed, and is retried"))
    final = first_column(section("troubleshooting.md", "It failed at once"))
    for reason in Reason:
        assert reason in (retried if reason.retryable else final)


def test_operations_has_each_chart_value():
    values = yaml.safe_load((REPOSITORY / "charts/cil-operator/values.yaml").read_text())
    names = [f"{group}.{name}" for group in ("runtime", "crds") for name in values.pop(group)]
    assert sorted(first_column(section("operations.md", "Chart values"))) == sorted(
        [*values, *names]
    )


def test_every_page_names_one_release_and_no_upgrade_drops_its_values():
    text = "\n".join(page.read_text() for page in REPOSITORY.glob("docs/*.md"))
    text += (REPOSITORY / "README.md").read_text()
    pattern = r"helm (install|upgrade|template|test|uninstall) (?:--install )?([-\w]+) (.*)"
    commands = re.findall(pattern, text)
    assert {"install", "upgrade"} <= {verb for verb, _, _ in commands}
    for verb, release, rest in commands:
        assert release == "cil"
        assert verb != "upgrade" or "reuse-values" in rest


def test_the_blocked_alert_has_every_reason_that_no_deadline_ends():
    rules = (REPOSITORY / "charts/cil-operator/templates/monitoring/_alerts.tpl").read_text()
    alerted = re.findall(r'"(\w+)"', re.search(r"\$blocking := list (.*)", rules)[1])
    waiting = first_column(section("troubleshooting.md", "No attempt can start"))
    assert sorted(alerted) == sorted([*waiting, "ReleasingPods"])


def test_all_of_an_attempts_record_is_internal_but_its_child_and_times():
    record = resource_schema(CILDataset)["properties"]["status"]["properties"]["latestAttempt"]
    fields = record["properties"].items()
    public = {name for name, field in fields if not field["description"].startswith("Internal.")}
    assert public == {"child", "admittedAt", "endedAt"}
