"""The manual against the code."""

import re

import yaml

from cil_runtime.api.errors import Reason
from cil_runtime.api.status import StatusReason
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
