"""Protection against cross-site requests and script injection."""

import ipaddress
import re
from collections.abc import Mapping

RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

_HOST = re.compile(r"(?:\[([0-9a-f:]+)\]|([^:]+))(?::[0-9]+)?")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def objection(path: str, headers: Mapping[str, str], *, local: bool) -> str | None:
    """Why a request is refused, if it is."""
    host = headers.get("Host", "").lower()
    found = _HOST.fullmatch(host)
    if local and not (found and is_loopback(found[1] or found[2])):
        # DNS rebinding: another site can point its name at loopback and pass as same-origin.
        return "Open the dashboard as localhost or by its loopback address."
    site, origin = headers.get("Sec-Fetch-Site"), headers.get("Origin")
    # A proxy in front of a shared dashboard may rewrite Host. Trust Sec-Fetch-Site then.
    browser_confirms = not local and site == "same-origin"
    if origin is not None and origin.lower().partition("://")[2] != host and not browser_confirms:
        return "Requests from other pages are refused."
    followed_link = path == "/" and headers.get("Sec-Fetch-Dest") == "document"
    if site not in (None, "same-origin", "none") and not followed_link:
        return "Requests from other pages are refused."
    return None
