"""Keeps offline pods' interfaces shaped, and their rate in step with what online pods send."""

import asyncio
import time

from colocation.host import network
from colocation.host.network import NetworkError
from colocation.options import Feature
from colocation.plan import bandwidth
from colocation.pods import NODE_PODS, PodInfo
from colocation.view import View

_FASTEST_CHECK = 1.0
_RETRY = 60.0
"""A fault is tried again this often, and all else is checked: an interface may be made anew."""


class NetworkApplier:
    def __init__(self, view: View) -> None:
        self._view = view
        self._rate: int | None = None
        """None until the device is set up."""
        self._interfaces: dict[str, str] = {}
        """By pod UID. Each is looked up once, as the pod's address may later be another's."""
        self._shaped: set[str] | None = None
        self._foreign: set[str] = set()
        self._look_at = self._retry_at = self._counted_at = 0.0
        self._counts: dict[str, int] = {}
        self._online_rate = 0.0
        self._said: set[tuple[str, str]] = set()

    def pods_changed(self) -> None:
        self._look_at = min(self._look_at, time.monotonic() + _FASTEST_CHECK)

    async def apply(self) -> float | None:
        view = self._view
        if view.kernel.network_fault and time.monotonic() >= self._retry_at:
            view.set_network_fault("")
        try:
            if Feature.NETWORK_QOS in view.on:
                return await self._shape()
            if Feature.NETWORK_QOS in view.stopping:
                self._rate = self._shaped = None
                await asyncio.to_thread(network.tear_down)
                view.stopped({Feature.NETWORK_QOS})
        except NetworkError as error:
            self._rate = self._shaped = None
            self._retry_at = time.monotonic() + _RETRY
            view.set_network_fault(str(error))
        return _RETRY if view.kernel.network_fault else None

    async def _shape(self) -> float | None:
        view = self._view
        config, pods = view.config.network_qos_config, list(view.pods.values())
        offline = [pod for pod in pods if pod.offline]
        if time.monotonic() >= self._retry_at:
            self._rate = self._shaped = None
            self._retry_at = time.monotonic() + _RETRY
        interval = max(_FASTEST_CHECK, config.qos_check_interval / 1e9)
        if offline:
            await self._find_interfaces(pods)
            self._measure(pods, interval)
        link = bandwidth.link_rate(view.node.metadata)
        rate = bandwidth.offline_rate(config, link, self._online_rate)
        if link and rate != self._rate:
            await asyncio.to_thread(network.set_up if self._rate is None else network.limit, rate)
            self._rate = rate
        wanted = self._interfaces_of([pod for pod in offline if not bandwidth.why_unshaped(pod)])
        if wanted != self._shaped:
            self._foreign = await asyncio.to_thread(network.shape_only, wanted)
            self._shaped = wanted
        self._warn(offline)
        return interval if offline else None

    async def _find_interfaces(self, pods: list[PodInfo]) -> None:
        present = {pod.group.pod for pod in pods}
        self._interfaces = {uid: name for uid, name in self._interfaces.items() if uid in present}
        unknown = {
            pod.pod.status.pod_ip: pod.group.pod
            for pod in pods
            if pod.pod.status.pod_ip
            and pod.group.pod not in self._interfaces
            and not (pod.pod.spec.host_network or pod.pod.metadata.deletion_timestamp)
        }
        if unknown and time.monotonic() >= self._look_at:
            self._look_at = time.monotonic() + self._view.options.period
            found = await asyncio.to_thread(network.interfaces, unknown)
            self._interfaces |= {unknown[address]: name for address, name in found.items()}

    def _measure(self, pods: list[PodInfo], interval: float) -> None:
        now = time.monotonic()
        if now - self._counted_at < interval / 2:
            return
        before, counts = self._counts, network.sent_bytes()
        # A pod whose sandbox was made again has a new interface.
        self._interfaces = {uid: name for uid, name in self._interfaces.items() if name in counts}
        online = self._interfaces_of([pod for pod in pods if not pod.offline])
        sent = sum(counts[name] - before[name] for name in online if name in before)
        self._online_rate = 8 * sent / (now - self._counted_at)
        self._counts, self._counted_at = counts, now

    def _interfaces_of(self, pods: list[PodInfo]) -> set[str]:
        return {name for pod in pods if (name := self._interfaces.get(pod.group.pod))}

    def _warn(self, offline: list[PodInfo]) -> None:
        said, self._said = self._said, set()
        for pod in offline:
            why = bandwidth.why_unshaped(pod)
            if self._interfaces.get(pod.group.pod) in self._foreign:
                why = "another program filters the packets of its interface"
            if why:
                self._said.add((pod.group.pod, why))
            if why and (pod.group.pod, why) not in said:
                message = f"Its traffic is not shaped, as {why}"
                self._view.events.warning(NODE_PODS, pod.pod, "NetworkQoSSkipped", message)
