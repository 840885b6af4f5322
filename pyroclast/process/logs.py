"""Logs as one JSON object a line, so that users' text cannot forge or split an entry."""

import json
import logging
from datetime import UTC, datetime

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class JsonFormatter(logging.Formatter):
    """Fields passed as `extra=` become keys of the entry."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        entry |= {key: value for key, value in vars(record).items() if key not in _STANDARD}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def configure(verbosity: int = 0) -> None:
    """Log to standard error. As with klog, debugging starts at verbosity 4."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    level = logging.DEBUG if verbosity >= 4 else logging.INFO
    logging.basicConfig(level=level, handlers=[handler], force=True)
    for chatty in ("asyncio", "urllib3"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    logging.captureWarnings(True)
