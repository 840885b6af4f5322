"""Who the API server takes the caller to be."""

import re

import msgspec

from pyroclast.api.meta import Json
from pyroclast.kube import calls
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import ApiError, NotFoundError

_SELF_REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
_REFUSED_USER = re.compile(r'User "(.*)" cannot create')


def who_am_i(client: BlockingClient) -> str:
    """The user's name. Before Kubernetes 1.28 only a 403 reveals it, so it may be empty."""
    try:
        answer = msgspec.json.decode(client.send(calls.Call("POST", _SELF_REVIEWS, {})), type=Json)
    except NotFoundError:
        return ""
    except ApiError as error:
        if error.code == 403 and (found := _REFUSED_USER.search(str(error))):
            return found[1]
        raise
    return str(answer.get("status", {}).get("userInfo", {}).get("username", ""))
