"""The Flask application: guards around the API and the page's files."""

import mimetypes

import flask
import msgspec
from werkzeug.exceptions import Forbidden, HTTPException

from dashboard import guards
from dashboard.access import SignIn, Viewer
from dashboard.history import History
from dashboard.mirror import Mirror
from dashboard.routes import api, reply
from dashboard.sight import Sight
from pyroclast.kube.connection import Connection
from pyroclast.kube.errors import ApiError, KubeError, NotFoundError

_LARGEST_REQUEST = 4 * 2**20


class _Gate:
    """Lets a request in, and gives the API's routes their viewer."""

    def __init__(self, connection: Connection, sign_in: bool) -> None:
        self._own = Viewer(connection)
        self._sign_in = SignIn(connection) if sign_in else None
        self._mirror = Mirror(self._own)
        self._history = History()
        self._history.record_from(self._mirror)

    def admit(self) -> None:
        request, sign_in = flask.request, self._sign_in
        if problem := guards.objection(request.path, dict(request.headers), local=not sign_in):
            raise Forbidden(problem)
        if request.blueprint == api.name:
            authorization = request.headers.get("Authorization", "")
            viewer = sign_in.viewer(authorization) if sign_in else self._own
            flask.g.sight = Sight(viewer, self._mirror)
            flask.g.history = self._history

    def explain(self, error: KubeError) -> flask.Response:
        if not isinstance(error, ApiError):
            return _failure(str(error), 502)
        if error.code == 401 and self._sign_in:
            return _failure("The cluster does not accept this token.", 401)
        if error.code == 401:
            return _failure("The cluster does not accept the kubeconfig's credentials.", 502)
        if isinstance(error, NotFoundError) and error.reason != "NotFound":
            return _failure("The cluster does not serve this kind. Is Pyroclast installed?", 404)
        return _failure(str(error), error.code)


def create_app(connection: Connection, *, sign_in: bool) -> flask.Flask:
    """Starts watching the cluster. Without `sign_in`, every viewer acts as `connection`."""
    mimetypes.add_type("text/javascript", ".js")  # some Windows registries say text/plain
    gate = _Gate(connection, sign_in)
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = _LARGEST_REQUEST
    app.before_request(gate.admit)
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
    return _failure(error.description or error.name, error.code or 500)


def _unreadable(error: msgspec.ValidationError) -> flask.Response:
    return _failure(f"The stored object cannot be read: {error}", 502)


def _failure(message: str, status: int) -> flask.Response:
    return reply({"error": message}, status)
