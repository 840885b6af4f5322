"""The Flask application: guards around the API and the page's files."""

import mimetypes

import flask
import msgspec
from werkzeug.exceptions import Forbidden, HTTPException, Unauthorized

from dashboard import failures, guards
from dashboard.access import SignIn, Viewer
from dashboard.answers import Answers
from dashboard.history import History
from dashboard.mirror import Mirror
from dashboard.routes import api, reply
from dashboard.secret import Secret
from dashboard.sight import Sight
from pyroclast.kube.connection import Connection
from pyroclast.kube.errors import ApiError, KubeError

_LARGEST_REQUEST = 4 * 2**20


class _Gate:
    """Checks and authenticates each request, and gives the API's routes their viewer."""

    def __init__(self, connection: Connection, secret: Secret | None) -> None:
        self._own = Viewer(connection)
        self._secret = secret
        self._sign_in = SignIn(connection)
        self._mirror = Mirror(self._own)
        self._answers = Answers()
        self._history = History()
        self._history.record_from(self._mirror)

    def admit(self) -> None:
        request, local = flask.request, self._secret is not None
        if problem := guards.objection(request.path, dict(request.headers), local=local):
            raise Forbidden(problem)
        if request.blueprint == api.name:
            viewer = self._viewer(request.headers.get("Authorization", ""))
            flask.g.sight = Sight(viewer, self._mirror, self._answers)
            flask.g.history = self._history

    def date(self, response: flask.Response) -> flask.Response:
        """Tell a viewer if the copy of the cluster has fallen behind, and by how many seconds."""
        request = flask.request
        namespace = (request.view_args or {}).get("namespace") or request.args.get("namespace", "")
        if "sight" in flask.g and (age := self._mirror.stale_for(namespace)) is not None:
            response.headers["Pyroclast-Stale-For"] = str(round(age))
            flask.g.sight.viewer.forget_answers()  # an API server that is starting refuses everyone
        return response

    def explain(self, error: KubeError) -> flask.Response:
        status = error.code if isinstance(error, ApiError) else 502
        if status == 401 and self._secret is None:
            return _failure("The cluster does not accept this token.", 401)
        if status == 401:
            return _failure("The cluster does not accept the kubeconfig's credentials.", 502)
        return _failure(failures.in_words(error), status)

    def _viewer(self, authorization: str) -> Viewer:
        if self._secret is None:
            return self._sign_in.viewer(authorization)
        self._secret.check(authorization)
        return self._own


def create_app(connection: Connection, secret: Secret | None) -> flask.Flask:
    """Starts watching the cluster.

    Whoever has the `secret` acts as `connection`. Without one, viewers sign in as themselves.
    """
    mimetypes.add_type("text/javascript", ".js")  # some Windows registries say text/plain
    gate = _Gate(connection, secret)
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = _LARGEST_REQUEST
    app.before_request(gate.admit)
    app.after_request(gate.date)
    app.after_request(_protect)
    app.register_error_handler(KubeError, gate.explain)
    app.register_error_handler(HTTPException, _refuse)
    app.register_error_handler(msgspec.ValidationError, _unreadable)
    app.register_blueprint(api)
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    app.add_url_rule("/healthz", "health", lambda: reply("ok"))
    return app


def _protect(response: flask.Response) -> flask.Response:
    response.headers.update(guards.RESPONSE_HEADERS)
    return response


def _refuse(error: HTTPException) -> flask.Response:
    response = _failure(error.description or error.name, error.code or 500)
    if isinstance(error, Unauthorized) and error.www_authenticate:
        response.www_authenticate = list(error.www_authenticate)
    return response


def _unreadable(error: msgspec.ValidationError) -> flask.Response:
    return _failure(f"The stored object cannot be read: {error}", 502)


def _failure(message: str, status: int) -> flask.Response:
    return reply({"error": message}, status)
