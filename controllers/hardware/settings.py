"""The rule for quarantine, as the controllers' ConfigMap sets it."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from pyroclast.api.documents import DocumentError, read_documents
from pyroclast.api.duration import DurationError, parse_duration
from pyroclast.api.meta import Model, parse
from pyroclast.api.node_failures import KEPT_FOR, MOST_FAILURES
from pyroclast.spelling import did_you_mean

CONFIG_KEY = "quarantine.conf"


class RuleError(ValueError):
    """A rule that is refused whole."""


class _File(Model):
    enabled: bool
    jobs: Annotated[int, msgspec.Meta(ge=2, le=MOST_FAILURES)] = 3
    within: str = "1h"
    max_percent: Annotated[float, msgspec.Meta(gt=0, le=50)] = 5


@dataclass(frozen=True)
class Rule:
    jobs: int = 3
    """How many different Jobs must fail."""
    within: float = 3600
    max_percent: float = 5
    """How much of the cluster may be in quarantine."""


def read_rule(text: str) -> Rule | None:
    """None if it is off."""
    known = [each.encode_name for each in msgspec.structs.fields(_File)]
    try:
        if not (documents := read_documents(text)):
            return None
        for key in documents[0]:
            if key not in known:
                raise RuleError(f"{key[:60]!r} is not a setting{did_you_mean(key, known)}")
        file = parse(documents[0], _File)
        within = parse_duration(file.within)
    except (DocumentError, msgspec.ValidationError) as error:
        raise RuleError(str(error)) from None
    except DurationError as error:
        raise RuleError(f"within: {error}") from None
    if not 0 < within <= KEPT_FOR:
        raise RuleError("within: it must be longer than zero, and 24h at most")
    return Rule(file.jobs, within, file.max_percent) if file.enabled else None
