"""Who the viewer is, and what Kubernetes lets them do.

The dashboard decides nothing itself. It sends a viewer's calls with the viewer's credentials, and
before it serves anything from its own copy of the cluster it asks the API server, as the viewer,
whether they could have read it.
"""

import copy
import functools
import re
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
from werkzeug.exceptions import Unauthorized

from pyroclast.api.meta import Json, Resource
from pyroclast.kube import calls
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.connection import Connection
from pyroclast.kube.identity import who_am_i

ANSWER_LIFETIME = 10
"""Seconds for which an access review is cached. A revoked right still works for that long."""

_ANSWERS_KEPT = 512
_VIEWERS_KEPT = 256
_QUESTIONS_AT_ONCE = 2
_BEARER = re.compile(r"Bearer +([!-~]+)", re.IGNORECASE)
_ACCOUNT = re.compile(r"system:serviceaccount:([^:]+):.+")
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Viewer:
    def __init__(self, connection: Connection) -> None:
        self.client = BlockingClient(connection, timeout=15)
        self.background = ThreadPoolExecutor(_QUESTIONS_AT_ONCE, "questions")
        """Asks the scheduler. Each viewer has their own, so that none holds up another."""
        self._answer = functools.lru_cache(_ANSWERS_KEPT)(self._ask)

    def may(self, verb: str, resource: Resource[Any], namespace: str = "", name: str = "") -> bool:
        """Whether RBAC allows it. An empty namespace means all namespaces."""
        period = int(time.monotonic() / ANSWER_LIFETIME)
        where = namespace if resource.namespaced else ""
        return self._answer(period, verb, resource.group, resource.plural, where, name)

    def forget_answers(self) -> None:
        self._answer.cache_clear()

    def name(self) -> str:
        return who_am_i(self.client)

    def home(self, name: str) -> str:
        """The namespace in which the user of this name most likely has rights."""
        found = _ACCOUNT.fullmatch(name)
        stated = self.client.connection.namespace
        return found[1] if found and stated == "default" else stated

    def _ask(self, _period: int, *question: str) -> bool:
        fields = ("verb", "group", "resource", "namespace", "name")
        spec = {"resourceAttributes": dict(zip(fields, question, strict=True))}
        call = calls.Call("POST", _ACCESS_REVIEWS, {"spec": spec})
        answer = msgspec.json.decode(self.client.send(call), type=Json)
        return answer.get("status", {}).get("allowed") is True


class TokenConnection(Connection):
    """The same API server, with a viewer's token and none of the process's own credentials."""

    def __init__(self, own: Connection, token: str) -> None:
        vars(self).update(vars(own))
        self._config = copy.copy(self._config)
        self._config.cert_file = self._config.key_file = None
        self._token = token
        self.impersonate(None, ())
        self.tls = self._tls_context()  # a client certificate would override the token
        self.namespace = "default"

    def headers(self) -> dict[str, str]:
        bearer = f"Bearer {self._token}"
        return {"User-Agent": self._agent, "Accept": "application/json", "Authorization": bearer}


class SignIn:
    """Finds the viewer of a request by its bearer token. Tokens are kept only in memory."""

    def __init__(self, own: Connection) -> None:
        self._own = own
        self._known = functools.lru_cache(_VIEWERS_KEPT)(self._admit)

    def viewer(self, authorization: str) -> Viewer:
        found = _BEARER.fullmatch(authorization)
        if not found:
            raise Unauthorized("Sign in with a Kubernetes token.")
        return self._known(found[1])

    def _admit(self, token: str) -> Viewer:
        viewer = Viewer(TokenConnection(self._own, token))
        viewer.name()  # raises for a bad token, so that it is never cached
        return viewer
