"""Replicas of the three processes, each behind a port of the fault proxy."""

import contextlib
import itertools
import ssl

import urllib3

from pyroclast.api import names
from pyroclast.kube.lease import LEASES
from sandbox import ports
from tests.faults.proxy import Line, Proxy
from tests.faults.rig import ELECTED, LEASE_NAMES, Replica

NEVER_EXPIRES = ["--leader-elect-lease-duration=1h", "--leader-elect-renew-deadline=10m"]


class Fleet:
    """Replicas in place of the sandbox's own controllers and scheduler."""

    def __init__(self, cluster, replacing=ELECTED):
        self._cluster = cluster
        self._held = contextlib.ExitStack()
        self._numbers = itertools.count()
        self.lines = {component: Line() for component in ("admission", *ELECTED)}
        self.proxy = Proxy(cluster.client.connection)
        self.ports = {}
        cluster.defer(self.proxy.close)
        cluster.defer(self._held.close)
        for component in replacing:
            cluster.sandbox.stop(component, grace=30)

    def start(self, component, flags=()):
        name = f"{component}-{self._cluster.namespace}-{next(self._numbers)}"
        port = self.ports[name] = ports.reserve(self._held)
        own = f"--healthz-address={ports.HOST}:{port}" if component in ELECTED else f"--port={port}"
        master = self.proxy.listen(self.lines[component], name)
        replica = Replica(self._cluster.sandbox, component, name, master, [own, *flags])
        replica.start()
        self._held.callback(replica.stop)
        return replica

    def await_ready(self, replica):
        tls = ssl.create_default_context(cafile=self._cluster.sandbox.state / "admission-ca.crt")
        scheme = "https" if replica.name.startswith("admission") else "http"
        url = f"{scheme}://{ports.HOST}:{self.ports[replica.name]}/readyz"

        def ready():
            with contextlib.suppress(urllib3.exceptions.HTTPError):
                return urllib3.PoolManager(ssl_context=tls).request("GET", url).status == 200

        self._cluster.eventually(ready)

    def leads(self, replica):
        component = replica.name.partition("-")[0]
        lease = self._cluster.client.get(LEASES, names.SYSTEM_NAMESPACE, LEASE_NAMES[component])
        holder = lease.spec.holder_identity
        return bool(holder) and holder in replica.log.read_text()
