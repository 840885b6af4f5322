"""The top-level map `metrics`, which says where the nodes' load is measured.

Its values may be credentials, so no message quotes one.
"""

from dataclasses import dataclass, field, replace
from urllib.parse import quote, urlsplit

from scheduler.config.arguments import Arguments
from scheduler.config.loading import Lined

_TYPES = ("prometheus", "prometheus_adaptor", "elasticsearch")
_CREDENTIALS = ("elasticsearch.username", "elasticsearch.password")
KEYS = (
    "type",
    "address",
    "interval",
    "tls.insecureSkipVerify",
    "elasticsearch.index",
    "elasticsearch.hostnameFieldName",
    *_CREDENTIALS,
)


@dataclass(frozen=True)
class Metrics:
    type: str
    address: str = field(repr=False)
    """With any credentials, and no slash at its end. Empty for the custom metrics API."""
    interval: float
    verify_tls: bool
    index: str
    hostname_field: str


def read_metrics(arguments: Arguments) -> Metrics:
    """The top-level map `metrics` says where `usage` and `rescheduling` get the nodes' load.

    Arguments:
        type: `prometheus`, `prometheus_adaptor` or `elasticsearch`.
        address: The server's URL. Any credentials in it must be percent-encoded.
        interval: How often the source is asked.
        tls.insecureSkipVerify: Accepts any certificate.
        elasticsearch.index: The index, if not `metricbeat-*`.
        elasticsearch.hostnameFieldName: The keyword field with the node's name, if not
            `host.hostname`.
        elasticsearch.username: The user.
        elasticsearch.password: The password.
    """
    metrics = Metrics(
        type=arguments.text("type"),
        address="",
        interval=arguments.duration("interval", 30),
        verify_tls=not arguments.flag("tls.insecureSkipVerify", False),
        index=arguments.text("elasticsearch.index") or "metricbeat-*",
        hostname_field=arguments.text("elasticsearch.hostnameFieldName") or "host.hostname",
    )
    address, user, password = map(arguments.text, ("address", *_CREDENTIALS))
    if metrics.type not in _TYPES:
        raise arguments.error("type", f"must be one of {', '.join(_TYPES)}")
    if metrics.type == "prometheus_adaptor":
        return metrics
    if not is_a_url(address):
        cause = "must be a URL such as http://host:9090, with any password percent-encoded"
        raise arguments.error("address", cause)
    if metrics.type == "elasticsearch" and user:
        address = _with_user(address, f"{quote(user, safe='')}:{quote(password, safe='')}@")
    return replace(metrics, address=address.rstrip("/"))


def without_credentials(values: Lined) -> Lined:
    """`values` must be such as `read_metrics` accepts."""
    kept = Lined()
    kept.update((name, value) for name, value in values.items() if name not in _CREDENTIALS)
    if address := kept.get("address"):
        kept["address"] = public_url(address)
    return kept


def public_url(address: str) -> str:
    """The address without its user and password; empty if it is no URL."""
    return _with_user(address, "") if is_a_url(address) else ""


def is_a_url(address: str) -> bool:
    """An `@` after the host is the sign of a password with a `/`, `?` or `#` in it."""
    try:
        url = urlsplit(address)
        has_a_server = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        return False
    return bool(has_a_server) and not ("@" in url.path or url.query or url.fragment)


def _with_user(address: str, user: str) -> str:
    url = urlsplit(address)
    return url._replace(netloc=user + url.netloc.rpartition("@")[2]).geturl()
