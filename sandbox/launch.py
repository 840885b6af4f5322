"""Bringing a sandbox up. Whatever goes wrong, nothing is left running."""

import contextlib
import fcntl
import shutil
import signal
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pyroclast.api import names
from pyroclast.api.documents import DocumentError, decode_text
from pyroclast.api.queue import QUEUES
from pyroclast.kube.errors import KubeError
from sandbox import control_plane, install, ports, programs
from sandbox.errors import SandboxError
from sandbox.folder import COMPONENTS, Sandbox
from sandbox.nodes.builder import add_node, node
from sandbox.real import node as real


@dataclass(frozen=True)
class Options:
    nodes: int = 4
    """How many simulated nodes to make, each with four cards."""
    scheduler_conf: Path | None = None
    bare: bool = False
    """Install and start nothing of Pyroclast."""
    without: tuple[str, ...] = ()
    """Components to set up but not start."""
    programs: Path | None = None
    real_node: bool = False
    """Add a node that runs containers. Needs root."""
    feature_gates: str = ""
    """For the API server and kube-controller-manager, as their flag takes them."""
    runtime_config: str = ""
    """For the API server, as its flag takes it."""
    flags: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """More flags for a component, by its name."""


def up(folder: Path, options: Options) -> Sandbox:
    """Start a new, empty cluster in `folder`, and return when all of it is ready."""
    if unknown := [name for name in options.without if name not in COMPONENTS]:
        raise SandboxError(f"--without takes {', '.join(COMPONENTS)}, not {unknown[0]!r}")
    sandbox = Sandbox(folder)
    try:
        with contextlib.ExitStack() as held:
            _prepare(sandbox, options, held)
            held.enter_context(exit_on_termination())
            try:
                _start(sandbox, options, held)
            except BaseException:
                sandbox.down()
                raise
    except (KubeError, OSError, UnicodeError) as error:
        raise SandboxError(f"could not start a sandbox in {sandbox.folder}: {error}") from error
    return sandbox


@contextlib.contextmanager
def exit_on_termination() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into `SystemExit`, so that clean-up runs as it does on Ctrl-C."""
    on_main = threading.current_thread() is threading.main_thread()
    caught = (signal.SIGTERM, signal.SIGHUP) if on_main else ()
    before = [signal.signal(each, lambda number, _: sys.exit(128 + number)) for each in caught]
    try:
        yield
    finally:
        for each, handler in zip(caught, before, strict=True):
            signal.signal(each, handler)


def _prepare(sandbox: Sandbox, options: Options, held: contextlib.ExitStack) -> None:
    given = options.scheduler_conf
    configuration = _read_configuration(given) if given else install.default_scheduler_conf()
    found = programs.locate(options.programs)
    if found.is_relative_to(sandbox.bin):
        raise SandboxError(f"--programs must lie outside {sandbox.bin}, which is made anew")
    if options.real_node:
        real.check(sandbox.folder, found)
    _claim(sandbox, given, held)
    sandbox.down()  # a crashed sandbox may have left control groups
    for old in (sandbox.state, sandbox.logs, sandbox.bin):
        shutil.rmtree(old, ignore_errors=True)
    sandbox.state.mkdir(mode=0o700)
    sandbox.logs.mkdir()
    sandbox.bin.mkdir()
    for program in (*found.glob("kube*"), *found.glob("etcd*")):
        (sandbox.bin / program.name).symlink_to(program)
    sandbox.scheduler_conf.write_text(configuration, encoding="utf-8")


def _read_configuration(path: Path) -> str:
    try:
        return decode_text(path.read_bytes())
    except DocumentError as error:
        raise SandboxError(f"{path}: {error}") from None


def _claim(sandbox: Sandbox, given_conf: Path | None, held: contextlib.ExitStack) -> None:
    """Take the folder, unless that would overwrite a user's files or a live sandbox."""
    ours = [sandbox.kubeconfig, sandbox.scheduler_conf, sandbox.bin, sandbox.logs, sandbox.state]
    spared = given_conf.resolve() if given_conf else None
    taken = [path for path in ours if path.exists() and path != spared]
    if taken and not sandbox.marker.exists():
        raise SandboxError(
            f"{taken[0]} is not a sandbox's, and would be lost; choose another --dir"
        )
    sandbox.folder.mkdir(parents=True, exist_ok=True)
    try:
        fcntl.flock(held.enter_context(sandbox.marker.open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SandboxError(f"a sandbox is already starting in {sandbox.folder}") from None
    if sandbox.running():
        raise SandboxError(f"a sandbox is already up in {sandbox.folder}; take it down first")


def _start(sandbox: Sandbox, options: Options, held: contextlib.ExitStack) -> None:
    chosen = {name: ports.reserve(held) for name in ("apiserver", "nodes", *COMPONENTS)}
    components = [] if options.bare else [n for n in COMPONENTS if n not in options.without]
    control_plane.define(
        sandbox,
        chosen["apiserver"],
        real_node=options.real_node,
        feature_gates=options.feature_gates,
        runtime_config=options.runtime_config,
    )
    sandbox.process("etcd").start()
    sandbox.await_condition("etcd", "listen", (sandbox.state / "etcd.sock:0").exists)
    # The API server calls the webhook, and the webhook takes questions to the scheduler.
    inside = [name for name in components if options.real_node and name != "controllers"]
    if options.real_node:
        real.make_namespaces(sandbox, [chosen[name] for name in ("apiserver", *inside)])
        real.move_inside(sandbox, "apiserver")
    sandbox.restart("apiserver")

    if not options.bare:
        install.apply_manifests(sandbox, chosen["admission"] if "admission" in components else None)
        install.define_components(sandbox, chosen)
        for name, flags in options.flags.items():
            install.add_flags(sandbox, name, flags)
    for name in inside:
        real.move_inside(sandbox, name)
    address = f"{ports.HOST}:{chosen['nodes']}"
    simulator = [sys.executable, "-P", "-m", "sandbox.nodes", str(sandbox.kubeconfig), address]
    sandbox.process("nodes").define(simulator, f"http://{address}")

    # Only now, as the garbage collector looks for new kinds just twice a minute.
    started = [*components, "controller-manager", "nodes"]
    for name in started:
        sandbox.process(name).start()
    for number in range(options.nodes):
        add_node(sandbox.client, node(f"node-{number}", cards=4))
    if options.real_node:
        real.start(sandbox)
    for name in started:
        sandbox.await_ready(name)
    _await_defaults(sandbox, with_queue="controllers" in components)
    sandbox.supervise()  # only now: a process that cannot start at all is an error


def _await_defaults(sandbox: Sandbox, *, with_queue: bool) -> None:
    """Wait for the default objects without which the first pod or Job would be refused."""
    client = sandbox.client
    sandbox.await_condition(
        "controller-manager",
        "create the default ServiceAccount",
        lambda: client.get(install.SERVICE_ACCOUNTS, "default", "default"),
    )
    if with_queue:
        sandbox.await_condition(
            "controllers",
            "create the default queue",
            lambda: client.get(QUEUES, "", names.DEFAULT_QUEUE),
        )
