"""Pyroclast in a sandbox: its own manifests, with local processes in place of its pods."""

import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec
import yaml

from certs import secret
from manifests import BASE_FILE, INSTALL_FILE, init
from manifests.init import queue_gate
from manifests.source import workloads
from pyroclast.api import names
from pyroclast.api.meta import Json, Object, Resource
from pyroclast.kube import calls
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.connection import Connection
from pyroclast.kube.errors import NotFoundError
from sandbox import control_plane
from sandbox.errors import SandboxError
from sandbox.folder import COMPONENTS, Sandbox
from sandbox.ports import HOST

SERVICE_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts", Object)

_TOKEN_SECONDS = 10 * 365 * 86400


def installed_objects(installer: Path = INSTALL_FILE) -> list[Json]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return [each for each in yaml.load_all(installer.read_text(), loader) if each]


def default_scheduler_conf() -> str:
    return str(workloads.configuration()["data"][workloads.SCHEDULER_CONFIG_KEY])


def resource_of(body: Json) -> Resource[Object]:
    """Where an object of the installer lives."""
    kind = body["kind"]
    namespaced = "namespace" in body["metadata"]
    return Resource(body["apiVersion"], kind, f"{kind.lower()}s", Object, namespaced)


def apply_manifests(sandbox: Sandbox, webhook_port: int | None) -> None:
    """Apply the installer and wait for its kinds. With no port there are no webhooks."""
    objects = installed_objects(BASE_FILE)
    objects += [each for each in installed_objects() if each["kind"] != "Deployment"]
    for body in objects:
        if "webhooks" in body and webhook_port is None:
            continue
        call_loopback(body, webhook_port)
        sandbox.client.apply(resource_of(body), body, "sandbox")
    await_kinds(sandbox, objects)


def apply_with_kubectl(sandbox: Sandbox, objects: list[Json], webhook_port: int) -> None:
    """Apply a whole installer as a user does, but so that its Deployments and Jobs make no pods."""
    for body in objects:
        call_loopback(body, webhook_port)
        if idle := {"Deployment": {"replicas": 0}, "Job": {"suspend": True}}.get(body["kind"]):
            body["spec"] |= idle
    text = "\n".join(msgspec.json.encode(body).decode() for body in objects)
    done = sandbox.kubectl("apply", "--filename=-", stdin=text)
    if done.returncode:
        raise SandboxError(f"kubectl could not apply the installer: {done.stderr[-2000:]}")
    await_kinds(sandbox, objects)


def call_loopback(body: Json, port: int | None) -> None:
    """Point a webhook configuration at a local port. Any other object stays as it is."""
    for webhook in body.get("webhooks", ()):
        path = webhook["clientConfig"]["service"]["path"]
        webhook["clientConfig"] = {"url": f"https://{HOST}:{port}{path}"}


def await_kinds(sandbox: Sandbox, objects: list[Json]) -> None:
    kinds = [each["spec"] for each in objects if each["kind"] == "CustomResourceDefinition"]
    sandbox.await_condition(
        "apiserver", "serve the CRDs", lambda: all(_served(sandbox, kind) for kind in kinds)
    )


def define_components(sandbox: Sandbox, ports: dict[str, int]) -> None:
    """Do one round of `admission-init`, and record the command line of each process."""
    client = BlockingClient(Connection(write_credentials(sandbox, "admission-init")))
    control_plane.write_tls(sandbox, "admission", secret.ensure(client, extra_hosts=[HOST]).bundle)
    for step in init.steps(client, names.SYSTEM_NAMESPACE, secret_name=None):
        step()
    for name in COMPONENTS:
        command = [sys.executable, "-P", "-m", "cli", name]
        command += ["--kubeconfig", write_credentials(sandbox, name)]
        scheme = "https" if name == "admission" else "http"
        url = f"{scheme}://{HOST}:{ports[name]}"
        sandbox.process(name).define(command + local_flags(sandbox, name, ports[name]), url)


def add_flags(sandbox: Sandbox, name: str, flags: Sequence[str]) -> None:
    """Give one of the three processes, which must be stopped, more flags."""
    redefine(sandbox, name, [*sandbox.process(name).record.command, *flags])


def redefine(sandbox: Sandbox, name: str, command: list[str]) -> None:
    """Replace a stopped process's command line, and do what `admission-init` would about that."""
    process = sandbox.process(name)
    process.define(command, process.record.url)
    if name == "admission":
        queue_gate.follow(sandbox.client, command)


def local_flags(sandbox: Sandbox, name: str, port: int) -> list[str]:
    if name == "admission":
        return [
            *("--listen-address", HOST, "--port", str(port)),
            *("--tls-cert-file", str(sandbox.state / "admission.crt")),
            *("--tls-private-key-file", str(sandbox.state / "admission.key")),
        ]
    own = ["--scheduler-conf", str(sandbox.scheduler_conf)] if name == "scheduler" else []
    return ["--healthz-address", f"{HOST}:{port}", *own]


def _served(sandbox: Sandbox, kind: Json) -> bool:
    where = f"/apis/{kind['group']}/{kind['versions'][0]['name']}"
    try:
        found = msgspec.json.decode(sandbox.client.send(calls.Call("GET", where)))
    except NotFoundError:
        return False
    return any(each["name"] == kind["names"]["plural"] for each in found["resources"])


def write_credentials(sandbox: Sandbox, component: str) -> str:
    where = calls.path(SERVICE_ACCOUNTS, names.SYSTEM_NAMESPACE, f"volcano-{component}", "token")
    request = calls.Call("POST", where, {"spec": {"expirationSeconds": _TOKEN_SECONDS}})
    token = msgspec.json.decode(sandbox.client.send(request))["status"]["token"]
    path = sandbox.account_kubeconfig(component)
    control_plane.write_kubeconfig(sandbox, path, token)
    return str(path)
