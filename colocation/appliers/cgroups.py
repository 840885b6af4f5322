"""Keeps the pods' control groups as planned. It needs nothing from the API server."""

import asyncio
import logging
import time

from colocation.host.cgroups import GONE, Tree
from colocation.options import Feature
from colocation.plan import cgroups, throttle
from colocation.plan.settings import Notice, Settings, Values
from colocation.pods import NODE_PODS
from colocation.view import View

log = logging.getLogger(__name__)

_UNDONE_HERE = set(Feature) - {Feature.OVERSUBSCRIPTION, Feature.EVICTION, Feature.NETWORK_QOS}
_RECHECK_EVERY = 6
"""After so many samples every file is read again, as a runtime or systemd may have reset it."""
_PAUSE = 0.1
_STARTING = 5.0
"""For so long after a pod has changed, a group that is missing is expected at any moment."""


class CgroupApplier:
    def __init__(self, view: View, tree: Tree) -> None:
        self._view, self._tree = view, tree
        self._written: Values = {}
        self._said: set[tuple[str, str]] = set()
        self._throttle: int | None = None
        self._samples = 0
        self._recheck = False
        self._pods_changed_at = 0.0

    def pods_changed(self) -> None:
        self._pods_changed_at = time.monotonic()

    def sampled(self) -> None:
        self._samples += 1
        self._recheck |= self._samples % _RECHECK_EVERY == 0
        self._move_throttle()

    async def apply(self) -> float | None:
        view = self._view
        if (Feature.CPU_THROTTLE in view.on) != (self._throttle is not None):
            self._move_throttle()
        settings = self._settings()
        if self._recheck:
            self._written, self._recheck = {}, False
        # In a thread, as the kernel reclaims memory before it returns from lowering a limit.
        missing = await asyncio.to_thread(self._carry_out, settings)
        self._warn(settings.notices)
        view.stopped(_UNDONE_HERE.intersection(settings.stopping))
        await asyncio.sleep(_PAUSE)  # so that a burst of changes is planned once
        return _PAUSE if missing and time.monotonic() < self._pods_changed_at + _STARTING else None

    def lift_throttle(self) -> None:
        """Nobody would raise the quota again once the agent has gone."""
        if self._throttle is not None:
            self._throttle, self._written = None, {}
            self._carry_out(self._settings())

    def _move_throttle(self) -> None:
        view, last = self._view, self._throttle
        self._throttle = None
        if Feature.CPU_THROTTLE in view.on:
            config = view.config.cpu_throttling_config
            self._throttle = throttle.next_quota(config, view.usage, last)

    def _settings(self) -> Settings:
        view = self._view
        pods, on, stopping = list(view.pods.values()), set(view.on), set(view.stopping)
        batch = view.options.batch
        return Settings(pods, view.kernel, on, stopping, batch, view.usage, self._throttle)

    def _carry_out(self, settings: Settings) -> bool:
        """Returns whether a group of a pod that is starting was missing."""
        if settings.manages(Feature.CPU_QOS):
            settings.idle = self._tree.idle(pod.group for pod in settings.pods)
        values = cgroups.plan(settings).values
        failed = self._tree.write({k: v for k, v in values.items() if self._written.get(k) != v})
        self._written = {key: value for key, value in values.items() if key not in failed}
        pods = {pod.group.pod: pod for pod in settings.pods}
        for (group, file), error in failed.items():
            if error.errno in GONE:
                continue
            message = f"The kernel refused {values[group, file]} for {file}: {error.strerror}"
            if group.pod:
                settings.notices.append(Notice(pods[group.pod], "CgroupWriteFailed", message))
            else:
                log.warning("write failed", extra={"class": group.qos_class, "error": message})
        missing = (pods.get(key[0].pod) for key, error in failed.items() if error.errno in GONE)
        return any(pod and pod.pod.status.phase == "Pending" for pod in missing)

    def _warn(self, notices: list[Notice]) -> None:
        """Of each, once for as long as it lasts."""
        now = {(each.pod.group.pod, each.message): each for each in notices}
        for key in now.keys() - self._said:
            pod, reason, message = now[key]
            self._view.events.warning(NODE_PODS, pod.pod, reason, message)
        self._said = set(now)
