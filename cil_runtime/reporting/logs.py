"""Log records that name their resource and attempt: JSON from a workload, text for a person."""

import logging
import sys
from datetime import UTC, datetime
from typing import TextIO

from pydantic import AwareDatetime, BaseModel, ValidationError

CONTEXT_FIELDS = ("resource", "namespace", "attempt", "rank")
"""Set for a whole process by `configure_logging`, or for one line through `extra`."""


class LogRecord(BaseModel):
    """One line of a JSON log."""

    time: AwareDatetime
    level: str
    logger: str
    resource: str | None = None
    namespace: str | None = None
    attempt: int | None = None
    rank: int | None = None
    message: str

    @property
    def is_error(self) -> bool:
        return self.level in {"error", "critical"}

    def as_text(self) -> str:
        words = [f"{self.time.astimezone():%H:%M:%S}", *filter(None, [self.resource])]
        numbers = {"attempt": self.attempt, "rank": self.rank}
        words += [f"{name} {number}" for name, number in numbers.items() if number is not None]
        level = "" if self.level in {"debug", "info"} else f"{self.level}: "
        return f"{' '.join(words)}: {level}{self.message}"


def parse_log_record(line: str) -> LogRecord | None:
    """The record on a line of a workload's standard error, or None if other code printed it."""
    try:
        return LogRecord.model_validate_json(line)
    except ValidationError:
        return None


class _Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool, context: dict[str, object]) -> None:
        super().__init__()
        self._as_json = as_json
        self._context = context

    def format(self, record: logging.LogRecord) -> str:
        context = self._context | {k: v for k, v in vars(record).items() if k in CONTEXT_FIELDS}
        for name in {"resource", "namespace"} & context.keys():
            context[name] = str(context[name])
        fields = {
            "time": datetime.fromtimestamp(round(record.created, 3), UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            # A file name that isn't UTF-8 leaves characters in a message that JSON can't hold.
            "message": super().format(record).encode(errors="backslashreplace").decode(),
        }
        line = LogRecord.model_validate(fields | context)
        return line.model_dump_json(exclude_none=True) if self._as_json else line.as_text()


class _Handler(logging.StreamHandler[TextIO]):
    def emit(self, record: logging.LogRecord) -> None:
        # A progress bar stands in for `sys.stderr`, so that lines pass above it.
        self.stream = sys.stderr
        super().emit(record)


def configure_logging(*, as_json: bool, level: int | str = logging.INFO, **context: object) -> None:
    """Send cil's lines from `level` up, and other libraries' warnings, to standard error."""
    handler = _Handler()
    handler.setFormatter(_Formatter(as_json=as_json, context=context))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("cil_runtime", "cil_operator", "__main__"):
        logging.getLogger(package).setLevel(level)
