"""The dashboard's process: the application under gunicorn, or Werkzeug where there is none."""

import functools
import importlib.util
import logging
import socket
import ssl
from collections.abc import Callable
from pathlib import Path

import flask
from werkzeug.serving import make_server

from dashboard.app import create_app
from dashboard.secret import Secret
from pyroclast.kube.connection import Connection

_THREADS = 16

KeyPair = tuple[Path, Path]
"""A certificate and its private key."""


def serve(
    connection: Connection,
    address: tuple[str, int],
    *,
    sign_in: bool,
    tls: KeyPair | None,
    announce: Callable[[str], None],
) -> None:
    """Serve until interrupted. `announce` gets the link to open once it takes connections."""
    context = _tls_context(tls) if tls else None
    listener = _listen(*address)
    host, port = listener.getsockname()[:2]
    url = f"http{'s' if tls else ''}://{f'[{host}]' if ':' in host else host}:{port}/"
    secret = None if sign_in else Secret()
    announce(secret.link(url) if secret else url)
    make_app = functools.partial(create_app, connection, secret)
    for chatty in ("gunicorn.error", "werkzeug"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    if importlib.util.find_spec("gunicorn"):
        _run_gunicorn(make_app, listener, tls)
    else:
        app, fd = make_app(), listener.fileno()
        make_server(host, port, app, threaded=True, ssl_context=context, fd=fd).serve_forever()


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        advice = "choose another with --port or --listen-address"
        raise OSError(f"cannot listen on {host} port {port} ({error}); {advice}") from error


def _tls_context(tls: KeyPair) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(*tls)
    except OSError as error:
        raise OSError(f"cannot use certificate {tls[0]} with key {tls[1]}: {error}") from error
    return context


def _run_gunicorn(
    make_app: Callable[[], flask.Flask], listener: socket.socket, tls: KeyPair | None
) -> None:
    from pyroclast.process.wsgi import Gunicorn

    options = {
        "bind": f"fd://{listener.detach()}",
        "worker_class": "gthread",
        "threads": _THREADS,
        "graceful_timeout": 2,
        "timeout": 120,
    }
    if tls:
        options |= {"certfile": str(tls[0]), "keyfile": str(tls[1])}
    Gunicorn(make_app, options).run()
