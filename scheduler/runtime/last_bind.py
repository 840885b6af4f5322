"""Lets one scheduler take over a node or a queue from another without missing its last binds.

The one that lets go says at which resource version its last bind landed. The other waits until
its own watch of pods has come so far.
"""

import time

from pyroclast.api.pod import PODS, Pod
from pyroclast.process.runtime import Runtime

_LONGEST_WAIT = 60.0
"""A version from before a cluster was restored from a backup may never be reached."""


class LastBind:
    def __init__(self, runtime: Runtime) -> None:
        self.version = 0
        """That of the latest bind that this scheduler knows of, whoever made it."""
        self._pods = runtime.informer(PODS)
        self._pods.subscribe(self._pod_changed)
        self._awaited: dict[int, float] = {}

    def has_seen(self, version: int) -> bool:
        if version <= self._pods.version:
            self._awaited.pop(version, None)
            return True
        now = time.monotonic()
        return now > self._awaited.setdefault(version, now) + _LONGEST_WAIT

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.spec.node_name and not (old and old.spec.node_name):
            self.version = max(self.version, int(new.metadata.resource_version))
