"""What can go wrong between a process and the API server."""

import json
import re
from typing import Any

_OTHER_UID = re.compile("UID in (the )?precondition")


class KubeError(Exception):
    """Any failure to get something done by the cluster. Its text is fit to show a user."""


class ConfigError(KubeError):
    """No usable kubeconfig or service account."""


class UnreachableError(KubeError):
    """No answer came. A write may still have happened."""


class ApiError(KubeError):
    """The API server answered with a refusal."""

    def __init__(self, code: int, reason: str, message: str, details: dict[str, Any]) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        self.causes: list[dict[str, str]] = details.get("causes") or []
        """One `field`, `reason` and `message` for each problem with an invalid object."""


class NotFoundError(ApiError):
    """The object, or its kind, does not exist."""


class AlreadyExistsError(ApiError):
    """An object of that name exists."""


class ConflictError(ApiError):
    """A precondition failed: the object changed or was replaced since it was read."""


class ReplacedError(ConflictError):
    """Another object has taken the name."""


class ExpiredError(ApiError):
    """The history that a watch or a page needs is gone. List again."""


def api_error(code: int, body: bytes, *, any_version: bool = False) -> ApiError:
    """The error for a response, whether its body is a Status or a proxy's page.

    A write to `any_version` of an object cannot have been stale. If it meets a conflict all the
    same, as over a ResourceQuota, it is still wanted, and its error is no `ConflictError`.
    """
    try:
        status = json.loads(body)
    except ValueError:
        status = None
    if not isinstance(status, dict):
        status = {"message": body[:200].decode(errors="replace").strip()}
    code = status.get("code") or code
    reason = status.get("reason") or ""
    details = status.get("details") or {}
    causes = details.get("causes") or []
    message = status.get("message") or f"HTTP status {code}"
    kind = {404: NotFoundError, 409: ConflictError, 410: ExpiredError}.get(code, ApiError)
    if reason == "AlreadyExists":
        kind = AlreadyExistsError
    elif any(cause.get("field") == "metadata.uid" for cause in causes) or (
        kind is ConflictError and _OTHER_UID.search(message)
    ):
        kind = ReplacedError
    elif kind is ConflictError and any_version:
        kind = ApiError
    elif any(cause.get("reason") == "ResourceVersionTooLarge" for cause in causes):
        kind = ExpiredError
    return kind(code, reason, message, details)
