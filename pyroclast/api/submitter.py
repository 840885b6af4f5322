"""Who submitted a piece of work. The webhook records it, and lets nobody else write it."""

import contextlib
from typing import NamedTuple

from pyroclast.api.meta import ObjectMeta
from pyroclast.api.name_lists import NameListError, read_names

USER = "pyroclast.io/submitted-by"
GROUPS = "pyroclast.io/submitter-groups"
NAMESPACE_PREFIX = "namespace:"


class Submitter(NamedTuple):
    user: str
    groups: tuple[str, ...] = ()


def charged_to(meta: ObjectMeta) -> str:
    """The user whose limits and bill a Job or a PodGroup counts against.

    Work with no recorded user, such as a plain pod, is charged to its namespace, as `namespace:a`.
    """
    return meta.annotations.get(USER) or NAMESPACE_PREFIX + meta.namespace


def submitter_of(meta: ObjectMeta) -> Submitter:
    with contextlib.suppress(NameListError):
        return Submitter(charged_to(meta), tuple(read_names(meta.annotations.get(GROUPS, ""))))
    return Submitter(charged_to(meta))


def handed_on(owner: ObjectMeta, annotations: dict[str, str]) -> dict[str, str]:
    """The annotations of a Job that is made for `owner`: these, with the owner's submitter."""
    others = {key: text for key, text in annotations.items() if key not in (USER, GROUPS)}
    return others | {key: text for key, text in owner.annotations.items() if key in (USER, GROUPS)}
