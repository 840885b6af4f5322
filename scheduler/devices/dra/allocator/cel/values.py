"""The types that Kubernetes adds to CEL: quantities, versions, IP addresses and CIDRs.

The CEL library takes no Python objects. So each value is passed as bytes: its type, and then the
one spelling that all equal values have.
"""

import ipaddress
import re
from collections.abc import Callable

from semver import Version

from pyroclast.api.quantity import Quantity
from scheduler.devices.dra.allocator.devices import exact

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Cidr = ipaddress.IPv4Interface | ipaddress.IPv6Interface

_LEADING_ZEROS = re.compile(r"^0+(?=[0-9])")


def tagged(kind: str, value: object) -> bytes:
    return f"{kind} {value}".encode()


def _untagged(kind: str, value: bytes) -> str:
    found, _, text = value.decode(errors="replace").partition(" ")
    if found != kind:
        raise ValueError(f"a {kind} is needed, not a {found[:20]}")
    return text


def quantity(text: Quantity) -> bytes:
    return tagged("quantity", exact(text))


def amount(value: bytes) -> int:
    return int(_untagged("quantity", value))


def semver(text: str, normalize: bool = False) -> bytes:
    if normalize:
        parts = text.removeprefix("v").split(".", 2)
        text = ".".join(_LEADING_ZEROS.sub("", part) for part in parts)
    parsed = Version.parse(text, optional_minor_and_patch=normalize)
    return tagged("semver", parsed.replace(build=None))


def version(value: bytes) -> Version:
    return Version.parse(_untagged("semver", value))


def compare(left: bytes, right: bytes) -> int:
    if left.startswith(b"semver"):
        return version(left).compare(version(right))
    difference = amount(left) - amount(right)
    return (difference > 0) - (difference < 0)


def ip(text: str) -> bytes:
    parsed = ipaddress.ip_address(text)
    if isinstance(parsed, ipaddress.IPv6Address) and (parsed.ipv4_mapped or parsed.scope_id):
        raise ValueError(f"{text} has a zone, or is an IPv4 address in IPv6's form")
    return tagged("ip", parsed)


def address(value: bytes | str) -> Address:
    return ipaddress.ip_address(_untagged("ip", ip(value) if isinstance(value, str) else value))


def cidr(text: str) -> bytes:
    host, _, length = text.partition("/")
    return tagged("cidr", ipaddress.ip_interface(f"{address(host)}/{int(length)}"))


def network(value: bytes | str) -> Cidr:
    text = _untagged("cidr", cidr(value) if isinstance(value, str) else value)
    return ipaddress.ip_interface(text)


def parses(parse: Callable[..., bytes]) -> Callable[..., bool]:
    def check(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return check
