"""Leader election on a Lease, compatible with client-go's.

Expiry is judged by how long this replica has seen the Lease unchanged, never by comparing
clocks. The holder stops trusting its lease before any other replica may take it.
"""

import asyncio
import contextlib
import logging
import socket
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from pyroclast.api.meta import Json, Model, Object, Resource
from pyroclast.kube import calls
from pyroclast.kube.client import Client
from pyroclast.kube.errors import KubeError, NotFoundError

log = logging.getLogger(__name__)

_STANDBY_PAUSE = 0.25
"""A standby only reads, so it can look often enough to take over at once."""
LOOSE_ENDS = "pyroclast.io/loose-ends"
"""On a Lease that was handed back while some of its holder's writes were unanswered."""


class LeaseSpec(Model):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    lease_transitions: int = 0
    renew_time: datetime | None = None


class Lease(Object):
    spec: LeaseSpec = msgspec.field(default_factory=LeaseSpec)


LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases", Lease)


class LeaseLostError(KubeError):
    """This replica can no longer be sure that it leads."""


@dataclass(frozen=True)
class LeaseTimes:
    duration: float = 15
    """How long others wait for a silent holder."""
    renew_deadline: float = 10
    """How long the holder goes on without a renewal."""
    retry_period: float = 2
    """The pause between renewals, and after a failed attempt to lead."""


class Elector:
    def __init__(self, client: Client, namespace: str, name: str, times: LeaseTimes) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self.found_loose_ends = False
        """Whether the last holder left without vouching that all its writes were answered."""
        self._client = client
        self._namespace = namespace
        self._name = name
        self._times = times
        self._lease: Lease | None = None
        self._unchanged_since = 0.0
        self._held_until = 0.0

    def leading(self) -> bool:
        return time.monotonic() < self._held_until

    def standing_by(self) -> bool:
        """Whether another replica is known to lead."""
        return self._left_to_another() > 0

    async def acquire(self) -> None:
        while not await self._attempt():
            pause, left = self._times.retry_period, self._left_to_another()
            await asyncio.sleep(min(pause, _STANDBY_PAUSE, left) if left > 0 else pause)
        log.info("leading", extra={"lease": self._name, "identity": self.identity})

    async def keep(self) -> None:
        """Renew until that fails for too long, then raise `LeaseLostError`."""
        while True:
            await asyncio.sleep(self._times.retry_period)
            if not self.leading():
                raise LeaseLostError(f"lost the lease {self._namespace}/{self._name}")
            await self._attempt()

    async def release(self, *, loose_ends: bool = False) -> None:
        """Hand over at once, rather than making the standby wait out the lease."""
        if self._lease and self.leading():
            self._held_until = 0.0
            with contextlib.suppress(KubeError, TimeoutError):
                async with asyncio.timeout(self._times.renew_deadline / 2):
                    await self._read()
                    if self._lease and self._lease.spec.holder_identity == self.identity:
                        await self._write({"holderIdentity": ""}, loose_ends=loose_ends)

    def _left_to_another(self) -> float:
        if self._lease is None or self._lease.spec.holder_identity in ("", self.identity):
            return 0
        return self._unchanged_since + self._lease.spec.lease_duration_seconds - time.monotonic()

    async def _attempt(self) -> bool:
        started = time.monotonic()
        try:
            async with asyncio.timeout(self._times.renew_deadline / 2):
                await self._read()
                if self.standing_by():
                    self._held_until = 0.0
                    return False
                if self._lease and (holder := self._lease.spec.holder_identity) != self.identity:
                    self.found_loose_ends = (
                        bool(holder) or LOOSE_ENDS in self._lease.metadata.annotations
                    )
                await self._write(self._claim())
        except (KubeError, TimeoutError) as error:
            cause = str(error) or "timed out"
            log.warning("lease not written", extra={"lease": self._name, "error": cause})
            return False
        self._held_until = started + self._times.renew_deadline
        return True

    def _claim(self) -> Json:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec: Json = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": max(1, round(self._times.duration)),
            "renewTime": now,
        }
        if self._lease is None:
            spec["acquireTime"] = now
        elif self._lease.spec.holder_identity != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": self._lease.spec.lease_transitions + 1}
        return spec

    async def _read(self) -> None:
        try:
            await self._exchange(calls.get(LEASES, self._namespace, self._name))
        except NotFoundError:
            self._lease = None

    async def _write(self, spec: Json, *, loose_ends: bool = False) -> None:
        if self._lease is None:
            metadata = {"namespace": self._namespace, "name": self._name}
            call = calls.create(LEASES, {"metadata": metadata, "spec": spec}, {})
        else:
            marks = {"annotations": {LOOSE_ENDS: "true" if loose_ends else None}}
            body = {"metadata": marks, "spec": spec}
            call = calls.patch(LEASES, self._lease, body, "", "merge", unchanged=True)
        await self._exchange(call)

    async def _exchange(self, call: calls.Call) -> None:
        lease = msgspec.json.decode(await self._client.send_now(call), type=Lease)
        if lease != self._lease:
            self._lease, self._unchanged_since = lease, time.monotonic()
