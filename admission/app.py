"""The Flask application: a route for each hook, probes and metrics."""

import logging
import time

import flask
import msgspec
from prometheus_client import CONTENT_TYPE_LATEST, Counter, Histogram, generate_latest

from admission.hooks import HOOKS, respond
from admission.review import Context, Request
from pyroclast.api import limits
from pyroclast.api.meta import Model

log = logging.getLogger(__name__)

_REVIEWS = Counter(
    "pyroclast_admission_reviews",
    "Admission requests that the webhook has answered.",
    ["path", "allowed"],
)
_SECONDS = Histogram(
    "pyroclast_admission_review_seconds",
    "Time that the webhook takes to answer a request.",
    ["path"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10),
)


class _Review(Model):
    request: Request
    api_version: str = "admission.k8s.io/v1"


def create_app(context: Context) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    app.config |= {"MAX_CONTENT_LENGTH": limits.MAX_REQUEST_BYTES, "CONTEXT": context}
    for path in HOOKS:
        app.add_url_rule(path, view_func=_review, methods=["POST"])
    app.add_url_rule("/healthz", view_func=_ok)
    app.add_url_rule("/readyz", view_func=_ok)
    app.add_url_rule("/metrics", view_func=_metrics)
    return app


def _review() -> flask.Response:
    started, path = time.perf_counter(), flask.request.path
    try:
        review = msgspec.json.decode(flask.request.get_data(), type=_Review)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        return flask.Response(f"not an AdmissionReview: {error}\n", 400, mimetype="text/plain")
    request = review.request
    request.drop_bookkeeping()
    response = respond(path, request, flask.current_app.config["CONTEXT"])
    _REVIEWS.labels(path, str(response["allowed"]).lower()).inc()
    _SECONDS.labels(path).observe(time.perf_counter() - started)
    if not response["allowed"]:
        # Fields only: a message can quote a value from the object, which may be a secret.
        causes = response["status"].get("details", {}).get("causes", [])
        about = {"path": path, "object": f"{request.namespace}/{request.name}".lstrip("/")}
        log.info("refused", extra=about | {"fields": [cause["field"] for cause in causes]})
    body = {"apiVersion": review.api_version, "kind": "AdmissionReview", "response": response}
    return flask.Response(msgspec.json.encode(body), mimetype="application/json")


def _ok() -> flask.Response:
    return flask.Response("ok", mimetype="text/plain")


def _metrics() -> flask.Response:
    return flask.Response(generate_latest(), content_type=CONTENT_TYPE_LATEST)
