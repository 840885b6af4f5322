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


class LeaseSpec(Model):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    lease_transitions: int = 0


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
        if self._lease is None or self._lease.spec.holder_identity in ("", self.identity):
            return False
        return time.monotonic() - self._unchanged_since < self._lease.spec.lease_duration_seconds

    async def acquire(self) -> None:
        while not await self._attempt():
            pause = self._times.retry_period
            await asyncio.sleep(min(pause, _STANDBY_PAUSE) if self.standing_by() else pause)
        log.info("leading", extra={"lease": self._name, "identity": self.identity})

    async def keep(self) -> None:
        """Renew until that fails for too long, then raise `LeaseLostError`."""
        while True:
            await asyncio.sleep(self._times.retry_period)
            if not self.leading():
                raise LeaseLostError(f"lost the lease {self._namespace}/{self._name}")
            await self._attempt()

    async def release(self) -> None:
        """Hand over at once, rather than making the standby wait out the lease."""
        if self._lease and self.leading():
            self._held_until = 0.0
            with contextlib.suppress(KubeError, TimeoutError):
                async with asyncio.timeout(self._times.renew_deadline / 2):
                    await self._read()
                    if self._lease and self._lease.spec.holder_identity == self.identity:
                        await self._write({"holderIdentity": ""})

    async def _attempt(self) -> bool:
        started = time.monotonic()
        try:
            async with asyncio.timeout(self._times.renew_deadline / 2):
                await self._read()
                if self.standing_by():
                    self._held_until = 0.0
                    return False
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

    async def _write(self, spec: Json) -> None:
        if self._lease is None:
            metadata = {"namespace": self._namespace, "name": self._name}
            call = calls.create(LEASES, {"metadata": metadata, "spec": spec}, {})
        else:
            call = calls.patch(LEASES, self._lease, {"spec": spec}, "", "merge", unchanged=True)
        await self._exchange(call)

    async def _exchange(self, call: calls.Call) -> None:
        lease = msgspec.json.decode(await self._client.send_now(call), type=Lease)
        if lease != self._lease:
            self._lease, self._unchanged_since = lease, time.monotonic()
