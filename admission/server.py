"""The webhook process: the Flask application under gunicorn."""

import gc
import logging
from pathlib import Path
from typing import Any

import flask
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from admission.app import create_app
from admission.lookups import ClusterLookups
from admission.reloading import Reloading
from admission.resource_groups import read_resource_groups
from admission.review import Context
from admission.settings import Settings
from admission.worker import BufferingWorker, tls_context
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.connection import Connection

_THREADS = 16
_LOOKUP_SECONDS = 8


class _JsonLogger(Logger):  # type: ignore[misc]
    """Sends gunicorn's own messages through the process's handler."""

    def setup(self, cfg: Any) -> None:
        self.loglevel = logging.INFO
        self.error_log.propagate = True


class _Gunicorn(BaseApplication):  # type: ignore[misc]
    def __init__(self, app: flask.Flask, options: dict[str, Any]) -> None:
        self._app = app
        self._options = options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            if name in self.cfg.settings:  # older versions have no control socket to turn off
                self.cfg.set(name, value)

    def load(self) -> flask.Flask:
        return self._app


def serve(
    settings: Settings, connection: Connection, host: str, port: int, certificate: Path, key: Path
) -> None:
    """Serve until SIGTERM. One worker holds the caches and metrics; scale with replicas."""
    try:
        tls_context(certificate, key)
    except OSError as error:
        raise OSError(f"cannot use certificate {certificate} with key {key}: {error}") from error
    client = BlockingClient(connection, timeout=_LOOKUP_SECONDS, pool=_THREADS)
    conf = settings.admission_conf
    groups = Reloading(read_resource_groups, conf).get if conf else list
    app = create_app(Context(settings, ClusterLookups(client, settings.namespace), groups))
    options = {
        "bind": f"[{host}]:{port}" if ":" in host else f"{host}:{port}",
        "certfile": str(certificate),
        "keyfile": str(key),
        "workers": 1,
        "threads": _THREADS,
        "worker_class": BufferingWorker,
        "logger_class": _JsonLogger,
        "graceful_timeout": 10,
        "control_socket_disable": True,
    }
    gc.freeze()  # the worker then shares the imported modules' memory with its parent
    _Gunicorn(app, options).run()
