"""The report: all that a workload tells the operator or `cil run`. Readers don't trust it."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, ValidationError, field_validator

from cil_runtime.api.base import Struct
from cil_runtime.api.errors import Reason
from cil_runtime.api.loop import LoopResult
from cil_runtime.api.results import Count, DatasetResult, Text, TrainingResult
from cil_runtime.messages.metrics import COUNTER_KEYS, GAUGE_KEYS

REPORT_KEY = "report"
"""Written by the driver, or by rank 0."""
PEER_KEY = "peer"
"""Written by another rank, and only when it fails."""
# An evaluation of 256 tasks with the longest names comes to 110 KB, and 999 rounds to 400 KB.
MAX_REPORT_CHARACTERS = 640 * 1024


class Failure(Struct):
    """Why an attempt ended without a result."""

    reason: Reason
    message: Text


class Report(Struct):
    """One attempt's state. Counters carry over from the attempts before it."""

    version: Literal[1] = 1
    attempt: Count
    heartbeat: AwareDatetime
    progressed_at: AwareDatetime
    """When work last moved forward. A heartbeat alone doesn't change it."""
    stage: str = Field(default="starting", max_length=64)
    done: Count = 0
    total: Count = 0
    seconds_left: Count | None = None
    """Until the end of this stage, at its pace so far."""
    counters: dict[str, Annotated[float, Field(ge=0, le=2**53)]] = {}
    gauges: dict[str, float] = {}
    dataset: DatasetResult | None = None
    training: TrainingResult | None = None
    loop: LoopResult | None = None
    finished: bool = False
    """The result is complete and stored."""
    error: Failure | None = None

    # Unknown names are dropped, not refused: it bounds cardinality, and a newer image still works.
    @field_validator("counters")
    @classmethod
    def _known_counters(cls, values: dict[str, float]) -> dict[str, float]:
        return {key: value for key, value in values.items() if key in COUNTER_KEYS}

    @field_validator("gauges")
    @classmethod
    def _known_gauges(cls, values: dict[str, float]) -> dict[str, float]:
        return {key: value for key, value in values.items() if key in GAUGE_KEYS}


def parse_report(text: str | None) -> Report | None:
    """The report in `text`, or None if it is absent, oversized or malformed."""
    if not text or len(text) > MAX_REPORT_CHARACTERS:
        return None
    try:
        return Report.model_validate_json(text, extra="ignore")
    except ValidationError:
        return None


def read_report(data: Mapping[str, str], attempt: int) -> Report | None:
    """This attempt's report from a ConfigMap's data, or None if it has made no sound one.

    When one rank fails, the others only lose their connection or are stopped. So the cause is the
    error that says the most.
    """
    main, peer = (
        report if report and report.attempt == attempt else None
        for report in map(parse_report, (data.get(REPORT_KEY), data.get(PEER_KEY)))
    )
    if main is None or peer is None or main.finished:
        return main or peer
    cause = min(filter(None, (peer.error, main.error)), key=_vagueness, default=None)
    return main.model_copy(update={"error": cause})


def _vagueness(failure: Failure) -> tuple[bool, bool]:
    vague = failure.reason in (Reason.INTERRUPTED, Reason.UNEXPECTED_ERROR)
    return vague, failure.reason.retryable
