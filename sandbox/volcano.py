"""A real Volcano in a bare sandbox, to take over from and to compare with. Nothing is built here.

Its own installer is applied, and local processes stand in for its pods. Each runs under its own
ServiceAccount with the flags that the installer gives it, apart from paths and addresses.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from certs import secret
from manifests.source.workloads import SCHEDULER_CONFIG_KEY
from pyroclast.api import names
from pyroclast.api.meta import Json
from pyroclast.api.queue import QUEUES
from pyroclast.kube.errors import KubeError
from sandbox import control_plane, install, ports
from sandbox.errors import SandboxError
from sandbox.folder import COMPONENTS, VOLCANO, Sandbox

INSTALLER = "volcano-development.yaml"
WEBHOOK, CONTROLLERS, SCHEDULER = VOLCANO

_COMPONENT = dict(zip(VOLCANO, COMPONENTS, strict=True))
_VGPU = {"name": "deviceshare", "arguments": {"deviceshare.VGPUEnable": True}}
_NO_RATE_LIMITS = ("--kube-api-qps=100000", "--kube-api-burst=100000")
_SESSION_DONE = re.compile(r"^volcano_e2e_scheduling_latency_milliseconds_count [1-9]", re.M)
_PROBE = "sandbox-probe"


@dataclass(frozen=True)
class Options:
    scheduler_conf: str | None = None
    """The text of the scheduler's configuration, in place of the installer's."""
    vgpu: bool = False
    """Add `deviceshare` with vGPU on to the last tier, unless the configuration lists it."""
    lift_rate_limits: bool = False
    flags: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """More flags for a program, by its name. They come last, so they win."""
    more_objects: Sequence[Json] = ()
    """Applied with the installer, such as optional webhook configurations."""


def start(sandbox: Sandbox, folder: Path, options: Options | None = None) -> None:
    """Install Volcano from `folder`, over whatever is installed, and return when it works.

    Volcano sees the cards of a node that exists already only once that Node is next written.
    """
    options = options or Options()
    objects = [*installed_objects(folder), *options.more_objects]
    settings = next(each for each in objects if SCHEDULER_CONFIG_KEY in each.get("data", {}))
    configuration = _configuration(settings["data"][SCHEDULER_CONFIG_KEY], options)
    settings["data"][SCHEDULER_CONFIG_KEY] = configuration
    with starting(sandbox, folder, objects, options) as webhook_port:
        install.apply_with_kubectl(sandbox, objects, webhook_port)


@contextlib.contextmanager
def starting(
    sandbox: Sandbox, folder: Path, objects: list[Json], options: Options
) -> Iterator[int]:
    """Give the webhook's port to a block that installs `objects`, and then start the programs."""
    if busy := [name for name in sandbox.running() if name in (*COMPONENTS, *VOLCANO)]:
        raise SandboxError(f"stop {', '.join(busy)} before starting Volcano")
    settings = next(each for each in objects if SCHEDULER_CONFIG_KEY in each.get("data", {}))
    sandbox.scheduler_conf.write_text(settings["data"][SCHEDULER_CONFIG_KEY])
    with contextlib.ExitStack() as held:
        chosen = {name: ports.reserve(held) for name in VOLCANO}
        yield chosen[WEBHOOK]
        bundle = secret.ensure(sandbox.client, extra_hosts=[ports.HOST]).bundle
        control_plane.write_tls(sandbox, WEBHOOK, bundle)
        for name in VOLCANO:
            _define(sandbox, folder.resolve() / name, objects, chosen[name], options)
        try:
            _run(sandbox)
        except BaseException:
            stop(sandbox)
            raise


def stop(sandbox: Sandbox) -> None:
    """End the three programs. Every object stays, and so the webhooks refuse what they cover."""
    for name in reversed(VOLCANO):
        sandbox.process(name).stop()


def installed_objects(folder: Path) -> list[Json]:
    missing = [name for name in VOLCANO if not os.access(folder / name, os.X_OK)]
    missing += [] if (folder / INSTALLER).is_file() else [INSTALLER]
    if missing:
        raise SandboxError(f"{folder} lacks Volcano's {', '.join(missing)}")
    return install.installed_objects(folder / INSTALLER)


def metrics(sandbox: Sandbox, name: str) -> str:
    """What the scheduler or the controller manager serves at `/metrics`, or nothing."""
    return sandbox.fetch(name, "/metrics") or ""


def _configuration(default: str, options: Options) -> str:
    text = default if options.scheduler_conf is None else options.scheduler_conf
    if not options.vgpu:
        return text
    parsed = yaml.safe_load(text)
    tiers = [tier["plugins"] for tier in parsed["tiers"]]
    if all(plugin["name"] != _VGPU["name"] for tier in tiers for plugin in tier):
        tiers[-1].append(_VGPU)
    return yaml.safe_dump(parsed, sort_keys=False)


def _define(
    sandbox: Sandbox, program: Path, objects: list[Json], port: int, options: Options
) -> None:
    name, component = program.name, _COMPONENT[program.name]
    wanted = ("Deployment", f"volcano-{component}")
    deployment = next(o for o in objects if (o["kind"], o["metadata"]["name"]) == wanted)
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    variables = {each["name"]: each.get("value", "") for each in container.get("env", ())}
    variables["DEBUG_SOCKET_DIR"] = "."  # in the sandbox's private folder
    command = ["env", *(f"{key}={value}" for key, value in variables.items()), str(program)]
    command += [each for each in container["args"] if each.startswith("-")]
    command += [f"--kubeconfig={install.write_credentials(sandbox, component)}"]
    command += ["--enable-healthz=false", *_local_flags(sandbox, name, port)]
    command += _NO_RATE_LIMITS if options.lift_rate_limits else ()
    url = "" if name == WEBHOOK else f"http://{ports.HOST}:{port}"
    sandbox.process(name).define([*command, *options.flags.get(name, ())], url)


def _local_flags(sandbox: Sandbox, name: str, port: int) -> list[str]:
    if name == WEBHOOK:
        return [
            f"--listen-address={ports.HOST}",
            f"--port={port}",
            f"--ca-cert-file={name}-ca.crt",
            f"--tls-cert-file={name}.crt",
            f"--tls-private-key-file={name}.key",
            "--admission-conf=",
        ]
    own = [f"--scheduler-conf={sandbox.scheduler_conf}", "--cache-dump-dir=."]
    return [f"--listen-address={ports.HOST}:{port}", *(own if name == SCHEDULER else ())]


def _run(sandbox: Sandbox) -> None:
    """Start Volcano's three programs. None reports readiness, so wait for each to do some work."""
    client = sandbox.client
    sandbox.process(WEBHOOK).start()
    sandbox.await_condition(WEBHOOK, "admit a queue", lambda: _admits(sandbox))
    sandbox.process(CONTROLLERS).start()
    sandbox.process(SCHEDULER).start()
    sandbox.await_condition(
        SCHEDULER, "finish a session", lambda: _SESSION_DONE.search(metrics(sandbox, SCHEDULER))
    )
    probe = client.apply(QUEUES, {"metadata": {"name": _PROBE}, "spec": {"weight": 1}})
    sandbox.await_condition(
        CONTROLLERS,
        "open a queue",
        lambda: all(
            (queue := client.get(QUEUES, "", name)) and queue.status.state
            for name in (_PROBE, names.DEFAULT_QUEUE)
        ),
    )
    client.delete(QUEUES, probe)


def _admits(sandbox: Sandbox) -> bool:
    """Whether the API server gets through to the webhook."""
    try:
        body = {"metadata": {"generateName": f"{_PROBE}-"}, "spec": {}}
        return bool(sandbox.client.create(QUEUES, body, dryRun="All"))
    except KubeError:
        return False
