"""Finds the leading scheduler, and takes a question to it."""

import threading
import time
from collections import Counter
from collections.abc import Callable

import urllib3

from admission.review import User
from pyroclast.api.endpoint import ANSWER_PATH, SCHEDULER_ENDPOINTS
from pyroclast.api.meta import Json, split_key
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.questions import Answer, Question, Silence, encode
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.lease import LEASES

_AT_ONCE = 8
"""Half of the webhook's threads, so that questions can never hold up the admission of a Job."""
_AT_ONCE_PER_USER = 3
_PATIENCE = 5
"""A scheduler that is merely busy says so sooner than this."""
_TIMEOUT = urllib3.Timeout(connect=1.5, read=_PATIENCE)


class QuestionRelay:
    """Threads share one."""

    def __init__(self, client: BlockingClient, allows: Callable[[User, Json], bool]) -> None:
        self._client = client
        self._allows = allows
        self._pool = urllib3.PoolManager(maxsize=_AT_ONCE, timeout=_TIMEOUT, retries=False)
        self._lock = threading.Lock()
        self._asking: Counter[str] = Counter()

    def ask(self, user: User, scheduler: str, question: Question) -> str | None:
        """The answer as JSON. None if the user may not read the PodGroups that it is about."""
        one = Counter([user.username])
        with self._lock:
            if self._asking.total() >= _AT_ONCE or self._asking[user.username] >= _AT_ONCE_PER_USER:
                return _silence(Silence.BUSY, "too many questions are waiting")
            self._asking += one
        try:
            allowed = question.is_empty or self._may_read(user, question.namespace)
            return self._pass_on(scheduler, question) if allowed else None
        finally:
            with self._lock:
                self._asking -= one

    def _may_read(self, user: User, namespace: str) -> bool:
        wish = {"group": POD_GROUPS.group, "resource": POD_GROUPS.plural, "namespace": namespace}
        return any(self._allows(user, wish | {"verb": verb}) for verb in ("get", "list"))

    def _pass_on(self, scheduler: str, question: Question) -> str:
        """The address is read from the API server, since anyone could have sent the review."""
        endpoint = self._client.get(SCHEDULER_ENDPOINTS, "", scheduler) if scheduler else None
        if endpoint is None or (endpoint.spec.lease and not self._is_held(endpoint.spec.lease)):
            return _silence(Silence.NOT_RUNNING)
        if not endpoint.spec.address:
            return _silence(Silence.UNREACHABLE, "it was started without --listen-address")
        url = f"http://{endpoint.spec.address}{ANSWER_PATH}"
        try:
            response = self._pool.request("POST", url, body=encode(question))
        except urllib3.exceptions.ReadTimeoutError:
            return _silence(Silence.UNREACHABLE, f"it gave no sign of life in {_PATIENCE} s")
        except urllib3.exceptions.HTTPError:
            return _silence(Silence.UNREACHABLE, "the webhook cannot connect to it")
        if response.status != 200:
            return _silence(Silence.UNREACHABLE, f"it answers with HTTP status {response.status}")
        return response.data.decode(errors="replace")

    def _is_held(self, lease_key: str) -> bool:
        lease = self._client.get(LEASES, *split_key(lease_key))
        if lease is None or not lease.spec.holder_identity or lease.spec.renew_time is None:
            return False
        return time.time() < lease.spec.renew_time.timestamp() + lease.spec.lease_duration_seconds


def _silence(silence: Silence, detail: str = "") -> str:
    return encode(Answer(silence=silence, detail=detail)).decode()
