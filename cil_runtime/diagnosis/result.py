"""What a diagnosis has found."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from cil_runtime.diagnosis.worker import Finding, Subject
from cil_runtime.spaces import Action

Row = dict[str, Any]


@dataclass(frozen=True)
class Diagnosis:
    """Rows have the keys that `cil diagnose --json` prints, and docs/diagnose.md lists."""

    policy: str
    task: str
    episodes: list[Row]
    """A rescue is a list of the environment's own actions."""
    groups: list[Row]
    """The failures that end alike, the largest group first."""
    mean_return: float
    success_rate: float | None
    headroom: Row | None
    """None for a policy that draws no samples."""
    simulator_steps: int
    """Played in the searches."""
    subject: Subject = field(repr=False)
    findings: dict[int, Finding] = field(repr=False)
    """By seed. With `subject`, it lets the episodes be filmed."""

    @property
    def failures(self) -> list[Row]:
        return [each for each in self.episodes if each["failed"]]

    @property
    def rescued(self) -> list[Row]:
        return [each for each in self.episodes if each["rescue"]]

    def to_json(self) -> Row:
        return {
            "policy": self.policy,
            "simulator": self.subject.simulator.name,
            "task": self.task,
            "failed": len(self.failures),
            "rescued": len(self.rescued),
            "meanReturn": self.mean_return,
            "successRate": self.success_rate,
            "headroom": self.headroom,
            "simulatorSteps": self.simulator_steps,
            "groups": self.groups,
            "episodes": _plain(self.episodes),
        }


def _plain(value: Any) -> Any:
    if isinstance(value, Action):
        return _plain(asdict(value))
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
