"""JSON merge patches (RFC 7386), applied as the API server would."""

from typing import Any


def merged(target: Any, patch: Any) -> Any:
    """The result of a JSON merge patch. Neither argument is changed."""
    if not isinstance(patch, dict):
        return patch
    base = target if isinstance(target, dict) else {}
    changes = {name: merged(base.get(name), value) for name, value in patch.items()}
    return {name: value for name, value in (base | changes).items() if value is not None}
