"""`pyroclast sandbox`."""

import contextlib
import shlex
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cli.common import FAILURE, warn
from pyroclast.terminal import printable
from sandbox.errors import SandboxError

app = typer.Typer(no_args_is_help=True, help="Run a real control plane here, with simulated nodes.")

_DEFAULT_FOLDER = Path(".sandbox")
Folder = Annotated[Path, typer.Option("--dir", help="The sandbox's folder.", file_okay=False)]
Name = Annotated[
    str,
    typer.Argument(
        help="scheduler, controllers, admission, apiserver, controller-manager, nodes or etcd."
    ),
]
Programs = Annotated[
    Path | None,
    typer.Option(
        help="A folder with etcd, kube-apiserver, kube-controller-manager and kubectl.",
        show_default="$PYROCLAST_PROGRAMS, else fetched from conda-forge",
    ),
]


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Show a failure on as many lines as it has, since it may end with a log."""
    try:
        yield
    except SandboxError as error:
        for line in f"Error: {error}".splitlines():
            typer.echo(printable(line.expandtabs()), err=True)
        raise typer.Exit(FAILURE) from None


@app.command()
def up(
    folder: Folder = _DEFAULT_FOLDER,
    nodes: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="How many simulated nodes. Each has 32 CPUs, 128 GiB and four GPUs of 16 GiB.",
            show_default="4, or 0 with --real-node",
        ),
    ] = None,
    scheduler_conf: Annotated[
        Path | None,
        typer.Option(help="A configuration in Volcano's format.", exists=True, dir_okay=False),
    ] = None,
    bare: Annotated[
        bool, typer.Option("--bare", help="Start only Kubernetes, without Pyroclast.")
    ] = False,
    without: Annotated[
        list[str] | None,
        typer.Option(
            help="Leave out scheduler, controllers or admission, and print its command line; "
            "repeatable."
        ),
    ] = None,
    programs: Programs = None,
    real_node: Annotated[
        bool, typer.Option("--real-node", help="Add a node that runs containers. Needs root.")
    ] = False,
    feature_gates: Annotated[
        str, typer.Option(help="Kubernetes' feature gates, as DRADeviceTaints=true,Other=false.")
    ] = "",
    runtime_config: Annotated[
        str, typer.Option(help="API versions to serve, as resource.k8s.io/v1alpha3=true.")
    ] = "",
) -> None:
    """Start a new, empty cluster, and return when it is ready."""
    from sandbox import launch

    if nodes is None:
        nodes = 0 if real_node else launch.Options.nodes
    left_out = tuple(without or ())
    options = launch.Options(
        nodes, scheduler_conf, bare, left_out, programs, real_node, feature_gates, runtime_config
    )
    with reporting():
        sandbox = launch.up(folder, options)
    typer.echo("The sandbox is up. To use it:")
    typer.echo(f"  export KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))}")
    typer.echo(f'  export PATH={shlex.quote(str(sandbox.bin))}:"$PATH"')
    for name in () if bare else options.without:
        typer.echo(f"To run {name} yourself:\n  {shlex.join(sandbox.process(name).record.command)}")


class Plugin(StrEnum):
    VOLCANO = "volcano"
    HAMI = "hami"
    NVIDIA = "nvidia"
    GPU_SHARE = "gpu-share"
    GPU_NUMBER = "gpu-number"
    ASCEND = "ascend"
    DRA = "dra"


@app.command("add-node")
def add_node(
    name: Annotated[
        str,
        typer.Argument(
            help="The node's name, or with --count the prefix of the names.", show_default="h100-0"
        ),
    ] = "",
    gpus: Annotated[str, typer.Option(help="The model and number of GPUs, as H100:8.")] = "",
    gpu_memory: Annotated[
        str,
        typer.Option(
            help="The memory of each GPU, as 80Gi or in MiB.", show_default="the model's own"
        ),
    ] = "",
    device_plugin: Annotated[
        Plugin,
        typer.Option(
            help="Volcano's vGPU plugin, HAMi's, NVIDIA's own, Volcano's older one, Ascend's,"
            " or NVIDIA's driver for dynamic resource allocation."
        ),
    ] = Plugin.VOLCANO,
    count: Annotated[int, typer.Option(min=1, max=5000, help="How many such nodes.")] = 1,
    cpu: Annotated[str, typer.Option(help="CPUs of each node.")] = "32",
    memory: Annotated[str, typer.Option(help="Memory of each node.")] = "128Gi",
    label: Annotated[
        list[str] | None, typer.Option(help="A label of the nodes, as KEY=VALUE; repeatable.")
    ] = None,
    folder: Folder = _DEFAULT_FOLDER,
) -> None:
    """Add simulated nodes to a sandbox that is up."""
    from sandbox.folder import Sandbox
    from sandbox.nodes import adding

    with reporting():
        wanted = adding.Wanted(cpu, memory, gpus, gpu_memory, device_plugin.value, label or ())
        for added in adding.add_nodes(Sandbox(folder), wanted, name, count):
            typer.echo(f"Added node {added}.")


@app.command()
def load(
    archive: Annotated[
        Path,
        typer.Argument(help="An archive, as `docker save` writes it.", exists=True, dir_okay=False),
    ],
    folder: Folder = _DEFAULT_FOLDER,
) -> None:
    """Load images into the real node, which cannot pull any."""
    from sandbox.folder import Sandbox
    from sandbox.real import node

    with reporting():
        node.load(Sandbox(folder), archive)


@app.command()
def restart(name: Name, folder: Folder = _DEFAULT_FOLDER) -> None:
    """SIGKILL one process if it runs, start it again, and return when it is ready."""
    from sandbox.folder import Sandbox

    sandbox = Sandbox(folder)
    with reporting():
        before = sandbox.restarts()
        sandbox.restart(name)
        for other, restarts in before.items():
            process = sandbox.process(other)
            process.revive()
            if process.record.restarts > restarts:
                warn(f"{other} exited meanwhile, and was restarted; see {process.log}", "Note")
                sandbox.await_ready(other)


@app.command()
def stop(name: Name, folder: Folder = _DEFAULT_FOLDER) -> None:
    """SIGKILL one process, and leave it down until `restart`."""
    from sandbox.folder import Sandbox

    with reporting():
        Sandbox(folder).stop(name)


@app.command()
def status(folder: Folder = _DEFAULT_FOLDER) -> None:
    """List the processes, with their addresses and restarts. Fails if none runs."""
    from sandbox.folder import PROCESSES, Sandbox

    sandbox = Sandbox(folder)
    with reporting():
        if not sandbox.running():
            raise SandboxError(f"no sandbox is up in {sandbox.folder}")
        processes = (*map(sandbox.process, PROCESSES), sandbox.supervisor)
        for process in filter(lambda each: each.defined, processes):
            record = process.record
            down = "exited" if record.wanted else "stopped"
            state = f"pid {record.pid}" if process.running else down
            restarts = f"restarts: {record.restarts}" if record.restarts else ""
            typer.echo(f"{process.name:20}{state:13}{record.url:25}{restarts}".rstrip())


@app.command()
def down(folder: Folder = _DEFAULT_FOLDER) -> None:
    """Stop all that `up` started. The logs stay."""
    from sandbox.folder import Sandbox

    with reporting():
        Sandbox(folder).down()
