"""The JSON API that the page calls. By the time a route runs, the viewer is known."""

import hashlib
import time
from typing import Any, TypeVar

import flask
import msgspec
from werkzeug.exceptions import BadRequest, UnsupportedMediaType

from dashboard import actions, submissions
from dashboard.mirror import GROUPS, JOBS, QUEUES
from dashboard.pages import cards, detail, overview, queues, scheduler, usage, work
from dashboard.sight import Sight
from pyroclast import __version__
from pyroclast.api.meta import Json
from pyroclast.api.questions import Question

api = flask.Blueprint("api", __name__, url_prefix="/api")

_KINDS = {"jobs": JOBS, "podgroups": GROUPS}
_LIST = "/<any(jobs, podgroups):plural>"
_ONE = f"{_LIST}/<namespace>/<name>"
_Input = TypeVar("_Input")


class _Page(msgspec.Struct):
    page: int = 1


def reply(value: Any, status: int = 200) -> flask.Response:
    headers = {"Cache-Control": "no-store"}
    return flask.Response(msgspec.json.encode(value), status, headers, "application/json")


def _sight() -> Sight:
    sight: Sight = flask.g.sight
    return sight


def _reply_for_scheduler(page: Json) -> flask.Response:
    """For a page that shows what the scheduler has stored, which holds only while it runs."""
    return reply(page | {"scheduler": scheduler.state(_sight().ask(Question()))})


def _query(shape: type[_Input]) -> _Input:
    given = {name: value for name, value in flask.request.args.items() if value}
    try:
        return msgspec.convert(given, shape, strict=False)
    except msgspec.ValidationError as error:
        raise BadRequest(f"The address has a bad value: {error}") from None


def _body(shape: type[_Input]) -> _Input:
    if not flask.request.is_json:  # a form on another site cannot send this type
        raise UnsupportedMediaType("Send application/json.")
    try:
        return msgspec.json.decode(flask.request.get_data(), type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadRequest(f"The request cannot be read: {error}") from None


@api.get("/session")
def session() -> flask.Response:
    sight = _sight()
    name = sight.viewer.name()
    home = sight.viewer.home(name)
    everywhere = sight.may_list(JOBS)
    server = sight.viewer.client.connection.server
    who = name or flask.request.headers["Authorization"]
    return reply(
        {
            "user": name,
            "viewer": hashlib.sha256(f"{server} {who}".encode()).hexdigest()[:16],
            "server": server,
            "version": __version__,
            "home": home,
            "everywhere": everywhere,
        }
    )


@api.get("/status")
def status() -> flask.Response:
    """For a page without data. Like every answer, its headers tell if the cluster is in touch."""
    return _reply_for_scheduler({})


@api.get("/namespaces")
def namespaces() -> flask.Response:
    """Namespaces with work, as suggestions. Empty unless the viewer may list in all of them."""
    rows = (row for kind in _KINDS.values() for row in _sight().rows_if_allowed(kind) or ())
    return reply(sorted({row.namespace for row in rows}))


@api.get("/overview")
def show_overview() -> flask.Response:
    scope = _query(overview.Scope)
    return _reply_for_scheduler(overview.overview(_sight(), flask.g.history, scope, time.time()))


@api.get("/queues")
def show_queues() -> flask.Response:
    return reply(queues.queues(_sight(), _query(queues.Choice)))


@api.get("/cards")
def show_cards() -> flask.Response:
    return _reply_for_scheduler(cards.cards(_sight(), _query(cards.Search)))


@api.get("/usage")
def show_usage() -> flask.Response:
    return reply(usage.usage(_sight(), _query(usage.Choice), time.time()))


@api.get(_LIST)
def list_work(plural: str) -> flask.Response:
    search = _query(work.Search)
    rows = _sight().rows(_KINDS[plural], search.namespace)
    return _reply_for_scheduler(work.listing(rows, search))


@api.get(_ONE)
def show_work(plural: str, namespace: str, name: str) -> flask.Response:
    page = _query(_Page).page
    return reply(detail.detail(_sight(), _KINDS[plural].resource, namespace, name, page))


@api.get(f"{_ONE}/events")
def show_events(plural: str, namespace: str, name: str) -> flask.Response:
    return reply(detail.events(_sight(), _KINDS[plural].resource, namespace, name))


@api.get(f"{_ONE}/yaml")
def show_yaml(plural: str, namespace: str, name: str) -> flask.Response:
    return reply(detail.source(_sight(), _KINDS[plural].resource, namespace, name))


@api.get("/pods/<namespace>/<name>/log")
def show_log(namespace: str, name: str) -> flask.Response:
    return reply(detail.log(_sight(), namespace, name, _query(detail.LogChoice)))


@api.post(_ONE)
def act_on_work(plural: str, namespace: str, name: str) -> flask.Response:
    order = _body(actions.Order)
    return reply({"done": actions.act(_sight(), _KINDS[plural].resource, namespace, name, order)})


@api.post("/queues/<name>")
def act_on_queue(name: str) -> flask.Response:
    return reply({"done": actions.act(_sight(), QUEUES.resource, "", name, _body(actions.Order))})


@api.post("/submit")
def submit() -> flask.Response:
    return reply(submissions.submit(_sight().viewer.client, _body(submissions.Submission)))
