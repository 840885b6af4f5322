"""Kueue with kube-scheduler. A gang is one of Kubernetes' own Jobs, which Kueue admits."""

import argparse
import contextlib
import json
from base64 import b64encode
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import work
from benchmarks.contenders import UNLIMITED, Contender, KubeScheduler
from benchmarks.peers.folder import Folder
from certs.issue import issue
from pyroclast.api import names
from pyroclast.api.meta import Json, Object, Resource
from pyroclast.kube.client import Client
from pyroclast.kube.errors import KubeError
from sandbox import install, ports
from sandbox.folder import Sandbox
from sandbox.process import Process

_PROGRAM = "kueue"
_API = "kueue.x-k8s.io/v1beta2"
_FLAVORS = Resource(_API, "ResourceFlavor", "resourceflavors", Object, namespaced=False)
_CLUSTER_QUEUES = Resource(_API, "ClusterQueue", "clusterqueues", Object, namespaced=False)
_LOCAL_QUEUES = Resource(_API, "LocalQueue", "localqueues", Object)
_JOBS = Resource("batch/v1", "Job", "jobs", Object)
_CERTIFICATES = "etc/kueue/metrics/certs"
"""Kueue reads a certificate from this fixed path, so it gets an `/etc` of its own."""
_WORKERS = 16


def add_argument(parser: argparse.ArgumentParser) -> None:
    text = "also run Kueue with kube-scheduler, from a folder with `kueue` and its manifests"
    parser.add_argument("--kueue", type=Path, metavar="FOLDER", help=text)


def if_given(options: argparse.Namespace) -> list[Contender]:
    return [Kueue(Folder(options.kueue, _PROGRAM))] if options.kueue else []


class Kueue(KubeScheduler):
    """It has no rate limits, and one queue whose quota is never reached."""

    name = "kueue"

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def own_processes(self, sandbox: Sandbox) -> list[Process]:
        return [Process(_PROGRAM, sandbox.state, sandbox.logs)]

    def install(self, sandbox: Sandbox) -> None:
        super().install(sandbox)
        self._folder.install_kinds(sandbox)
        bundle, certificates = issue([ports.HOST], datetime.now(UTC)), sandbox.state / _CERTIFICATES
        certificates.mkdir(parents=True)
        (certificates / "tls.crt").write_bytes(bundle.certificate)
        (certificates / "tls.key").write_bytes(bundle.key)
        with contextlib.ExitStack() as held:
            port = ports.reserve(held)
        self._register_webhooks(sandbox, port, bundle.ca)
        self._start(sandbox, port)
        _open_queue(sandbox)

    async def submit_job(self, client: Client, gang: work.Gang) -> None:
        pod = {"spec": gang.template["spec"] | {"schedulerName": self.scheduler_name}}
        metadata = gang.metadata | {"labels": {"kueue.x-k8s.io/queue-name": gang.queue}}
        spec = {"parallelism": gang.size, "completions": gang.size, "template": pod}
        await client.create(_JOBS, {"metadata": metadata, "spec": spec})

    def _register_webhooks(self, sandbox: Sandbox, port: int, ca: bytes) -> None:
        """Only the hooks for Jobs and for Kueue's own kinds, since it manages nothing else here."""
        for body in self._folder.objects("WebhookConfiguration"):
            body["webhooks"] = [
                hook
                for hook in body["webhooks"]
                if hook["rules"][0]["apiGroups"][0] in (_JOBS.group, _FLAVORS.group)
            ]
            install.call_loopback(body, port)
            for hook in body["webhooks"]:
                hook["clientConfig"]["caBundle"] = b64encode(ca).decode()
            sandbox.client.create(install.resource_of(body), body)

    def _start(self, sandbox: Sandbox, port: int) -> None:
        configuration = sandbox.state / "kueue.json"
        configuration.write_text(json.dumps(_configuration(port)))
        own_etc = 'mount --bind etc /etc && exec "$@"'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", own_etc, "sh"]
        command += [str(self._folder.path / _PROGRAM), f"--config={configuration}"]
        command += [f"--kubeconfig={sandbox.kubeconfig}", "--zap-log-level=error"]
        (process,) = self.own_processes(sandbox)
        process.define(command)
        process.start()

        def admits() -> bool:
            if not process.running:
                raise process.failure("exited")
            with contextlib.suppress(KubeError):
                return bool(sandbox.client.create(_FLAVORS, _named({})))
            return False

        sandbox.await_condition("apiserver", "reach Kueue's webhook", admits)


def _configuration(port: int) -> Json:
    workers = dict.fromkeys(("Job.batch", f"Workload.{_FLAVORS.group}"), _WORKERS)
    return {
        "apiVersion": f"config.{_API}",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": ports.HOST, "port": port, "certDir": f"/{_CERTIFICATES}"},
        "internalCertManagement": {"enable": False},
        "leaderElection": {"leaderElect": False},
        "controller": {"groupKindConcurrency": workers},
        "clientConnection": {"qps": UNLIMITED, "burst": UNLIMITED},
        "integrations": {"frameworks": ["batch/job"]},
        "featureGates": {"VisibilityOnDemand": False},
    }


def _open_queue(sandbox: Sandbox) -> None:
    quotas = [{"name": name, "nominalQuota": "1P"} for name in work.SMALL]
    flavors = [{"name": names.DEFAULT_QUEUE, "resources": quotas}]
    groups = [{"coveredResources": list(work.SMALL), "flavors": flavors}]
    spec = {"namespaceSelector": {}, "resourceGroups": groups}
    sandbox.client.create(_CLUSTER_QUEUES, _named(spec))
    local = _named({"clusterQueue": names.DEFAULT_QUEUE}, namespace="default")
    sandbox.client.create(_LOCAL_QUEUES, local)


def _named(spec: Json, **metadata: str) -> Json:
    """The flavor and both queues have the same name."""
    return {"metadata": {"name": names.DEFAULT_QUEUE, **metadata}, "spec": spec}
