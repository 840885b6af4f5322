"""The webhook process: the Flask application under gunicorn."""

import gc
from pathlib import Path

from admission.app import create_app
from admission.lookups import ClusterLookups
from admission.outcomes import Recorder
from admission.question_relay import QuestionRelay
from admission.reloading import Reloading
from admission.resource_groups import read_resource_groups
from admission.review import Context
from admission.settings import Settings
from admission.worker import BufferingWorker, tls_context
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.connection import Connection
from pyroclast.process.wsgi import Gunicorn

_THREADS = 16
_LOOKUP_SECONDS = 8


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
    lookups = ClusterLookups(client, settings.namespace)
    record, relay = Recorder(client).record, QuestionRelay(client, lookups.allows)
    app = create_app(Context(settings, lookups, groups, lookups.cron_job, lookups, record, relay))
    options = {
        "bind": f"[{host}]:{port}" if ":" in host else f"{host}:{port}",
        "certfile": str(certificate),
        "keyfile": str(key),
        "threads": _THREADS,
        "worker_class": BufferingWorker,
        "graceful_timeout": 10,
    }
    gc.set_threshold(20_000)  # a review leaves few cycles behind
    gc.freeze()  # the worker then shares the imported modules' memory with its parent
    Gunicorn(lambda: app, options).run()
