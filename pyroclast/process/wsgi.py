"""gunicorn, run from inside a process rather than from its command line. Not for Windows."""

import logging
from collections.abc import Callable
from typing import Any

from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger


class _JsonLogger(Logger):  # type: ignore[misc]
    """Sends gunicorn's own messages through the process's handler."""

    def setup(self, cfg: Any) -> None:
        self.loglevel = logging.INFO
        self.error_log.propagate = True


class Gunicorn(BaseApplication):  # type: ignore[misc]
    """`run()` serves until SIGTERM, from one worker, which holds the caches."""

    def __init__(self, make_app: Callable[[], Any], options: dict[str, Any]) -> None:
        """`make_app` is called in the worker, so it may start threads."""
        self._make_app = make_app
        self._options = {
            "workers": 1,
            "logger_class": _JsonLogger,
            "control_socket_disable": True,
        } | options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            if name in self.cfg.settings:  # older versions have no control socket to turn off
                self.cfg.set(name, value)

    def load(self) -> Any:
        return self._make_app()
