"""The scheduler's local time zone, found as Volcano finds its own."""

import contextlib
import logging
import os
from pathlib import Path
from zoneinfo import ZoneInfo

log = logging.getLogger(__name__)

_LOCAL_TIME = Path("/etc/localtime")


def local_time_zone() -> ZoneInfo:
    """By `TZ`, else `/etc/localtime`, else UTC. It has no `key` if its file tells no name."""
    name = os.environ.get("TZ", str(_LOCAL_TIME)).removeprefix(":") or "UTC"
    with contextlib.suppress(OSError, ValueError, LookupError):
        if not name.startswith("/"):
            return ZoneInfo(name)
        with Path(name).open("rb") as file:
            key = str(Path(name).resolve()).partition("/zoneinfo/")[2]
            return ZoneInfo.from_file(file, key or None)
    if "TZ" in os.environ:
        log.warning("TZ names no time zone, such as Europe/Paris; using UTC", extra={"TZ": name})
    return ZoneInfo("UTC")
