"""Log lines that name their resource and attempt: JSON in a cluster, plain text on a terminal."""

import json
import logging
from datetime import UTC, datetime

CONTEXT_FIELDS = ("resource", "namespace", "attempt", "rank")
"""Set for a whole process by `configure_logging`, or for one line through `extra`."""


class _Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool, context: dict[str, object]) -> None:
        super().__init__()
        self._as_json = as_json
        self._context = context

    def format(self, record: logging.LogRecord) -> str:
        context = self._context | {k: v for k, v in vars(record).items() if k in CONTEXT_FIELDS}
        message = super().format(record)
        if self._as_json:
            time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
            line = {"time": time, "level": record.levelname.lower(), "logger": record.name}
            return json.dumps(line | context | {"message": message}, default=str)
        words = [self.formatTime(record, "%H:%M:%S")]
        if "resource" in context:
            words.append(str(context["resource"]))
        words += [f"{field} {context[field]}" for field in ("attempt", "rank") if field in context]
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return f"{' '.join(words)}: {level}{message}"


def configure_logging(*, as_json: bool, level: int | str = logging.INFO, **context: object) -> None:
    """Send cil's lines from `level` up, and other libraries' warnings, to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=as_json, context=context))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("cil_runtime", "cil_operator", "__main__"):
        logging.getLogger(package).setLevel(level)
