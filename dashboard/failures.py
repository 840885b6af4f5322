"""A failed call to the cluster, in words for a viewer. The log gets the network's own words."""

import logging
import re

from pyroclast.kube.errors import ApiError, KubeError, NotFoundError, UnreachableError

log = logging.getLogger(__name__)

_WEBHOOK = re.compile(r'failed calling webhook "([^"]+)"')
_NETWORK = re.compile(r"https?://|x509|tls:|dial |rpc error|^<")


def in_words(error: KubeError, beyond: str = "") -> str:
    """`beyond` names what the API server had to call for this, such as a pod's node."""
    text = str(error)
    if isinstance(error, UnreachableError):  # the watches log the cause
        return "The cluster's API server does not answer."
    if isinstance(error, NotFoundError) and error.reason != "NotFound":
        return "The cluster does not serve this kind. Is Pyroclast installed?"
    if not isinstance(error, ApiError) or error.code < 500 or not is_from_the_network(text):
        return text
    log.warning("the API server failed", extra={"error": text})
    if webhook := _WEBHOOK.search(text):
        beyond = f"the admission webhook {webhook[1]}"
    problem = f"cannot reach {beyond}" if beyond else "is not ready"
    return f"The cluster's API server {problem}."


def is_from_the_network(text: str) -> bool:
    """Whether it is a TLS or connection error, or a proxy's page."""
    return bool(_NETWORK.search(text))


def may_have_happened(error: KubeError) -> bool:
    """Whether a write that failed like this may have been stored all the same."""
    if isinstance(error, ApiError):
        return error.code >= 500 and not _WEBHOOK.search(str(error))
    return isinstance(error, UnreachableError)
