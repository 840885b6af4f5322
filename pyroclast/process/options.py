"""Settings that the controllers and the scheduler share."""

from collections.abc import Iterable
from dataclasses import dataclass

from pyroclast.api import names


@dataclass(frozen=True)
class ProcessOptions:
    kubeconfig: str | None = None
    master: str | None = None
    """The API server's address, if not the kubeconfig's."""
    scheduler_names: tuple[str, ...] = (names.SCHEDULER_NAME,)
    """The values of `schedulerName` that this installation serves."""
    healthz_address: str = ""
    """Where to serve probes, as `host:port`. Empty serves nothing."""
    listen_address: str = ""
    """Where to serve metrics. Either address answers all three routes."""
    leader_elect: bool = True
    lease_namespace: str = names.SYSTEM_NAMESPACE
    lease_duration: float = 15
    lease_renew_deadline: float = 10
    lease_retry_period: float = 2
    verbosity: int = 0


def words_in(values: Iterable[str]) -> list[str]:
    """The values of a flag that may be repeated, or have several joined by commas."""
    return [word.strip() for word in ",".join(values).split(",") if word.strip()]


def split_address(address: str) -> tuple[str, int]:
    """The host and port of `host:port`. As in Go, an empty host means every interface."""
    host, colon, port = address.rpartition(":")
    if not colon or not port.isdecimal() or len(port) > 5 or int(port) > 65535:
        raise ValueError(f"{address!r} is not an address, such as 127.0.0.1:8080")
    return host.strip("[]"), int(port)
