"""For a kind whose best devices for one pod may be the only ones that another pod can use."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class Foreseeing(Protocol):
    def choice_matters(self, requests: Sequence[Any]) -> bool:
        """Whether how many of these fit may depend on which devices each one gets."""

    def leaving_room_for(self, requests: Sequence[Any]) -> AbstractContextManager[None]:
        """Meanwhile, `assign` prefers the devices that leave room for these on the same node."""
