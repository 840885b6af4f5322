"""`pyroclast run`: a command as a Job, with no YAML."""

import os
from typing import Annotated, Any

import typer

from cli.common import CliError, Cluster, Namespace, name_option, say, with_cluster
from cli.run_parsing import RunCommand
from cli.run_signals import Signals, tell
from pyroclast.api.core import PRIORITY_CLASSES
from pyroclast.api.queue import QUEUES
from pyroclast.client import AlreadyExistsError, InvalidError
from pyroclast.client.options import RunOptions
from pyroclast.kube.errors import ApiError

app = typer.Typer()

_FLAGS = {"command": "COMMAND", "volumes": "--volume", "labels": "--label"}
_OF_A_POD = "What each pod gets"


def _option(*flags: str, metavar: str, help: str, panel: str | None = None) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel=panel)


def _of_a_pod(*flags: str, metavar: str, help: str) -> Any:
    return _option(*flags, metavar=metavar, help=help, panel=_OF_A_POD)


@app.command(cls=RunCommand)
@with_cluster
def run(
    cluster: Cluster,
    command: Annotated[
        list[str],
        typer.Argument(
            metavar="-- COMMAND",
            help="The command. It replaces the image's entry point, and no shell is used.",
        ),
    ],
    image: Annotated[str, _option("--image", metavar="IMAGE", help="The container image.")],
    name: Annotated[
        str | None,
        _option(
            "--name", "-J", metavar="NAME", help="The Job's name. Without it, one is generated."
        ),
    ] = None,
    namespace: Namespace = None,
    queue: Annotated[str | None, name_option(QUEUES, "--queue", "-q", help="The queue.")] = None,
    priority: Annotated[
        str | None, name_option(PRIORITY_CLASSES, "--priority", help="A PriorityClass.")
    ] = None,
    time: Annotated[
        str | None,
        _option(
            "--time",
            metavar="TIME",
            help="The time limit for each start, such as 4h or 2d, or Slurm's 90 or 4:00:00.",
        ),
    ] = None,
    gpus: Annotated[
        str | None,
        _of_a_pod(
            "--gpus",
            "-G",
            metavar="N",
            help="GPUs for each pod. A fraction such as 0.25 is a part of one GPU.",
        ),
    ] = None,
    gpu_memory: Annotated[
        str | None,
        _of_a_pod(
            "--gpu-memory", metavar="SIZE", help="The memory needed on each GPU, such as 8G."
        ),
    ] = None,
    gpu_type: Annotated[
        str | None,
        _of_a_pod(
            "--gpu-type",
            metavar="TYPE",
            help="GPU models, such as H100 or A100,H100, or a node label as KEY=VALUE.",
        ),
    ] = None,
    cpu: Annotated[
        str | None,
        _of_a_pod(
            "--cpu",
            "-c",
            metavar="N",
            help="Each pod's CPU request and limit. Without it, a pod requests 1, or 2 for each "
            "GPU.",
        ),
    ] = None,
    memory: Annotated[
        str | None,
        _of_a_pod(
            "--memory",
            metavar="SIZE",
            help="Each pod's memory request and limit; 16G means 16 GiB. Without it, a pod "
            "requests 2G, or 8G for each GPU.",
        ),
    ] = None,
    env: Annotated[
        list[str] | None,
        _of_a_pod(
            "--env",
            "-e",
            metavar="NAME[=VALUE]",
            help="An environment variable; repeatable. Anyone who can read the Job can read it.",
        ),
    ] = None,
    volume: Annotated[
        list[str] | None,
        _of_a_pod(
            "--volume",
            "-v",
            metavar="CLAIM:/PATH",
            help="Mount a PVC, configmap/NAME or secret/NAME; repeatable. Add :ro for read-only.",
        ),
    ] = None,
    workdir: Annotated[
        str | None,
        _of_a_pod("--workdir", metavar="PATH", help="The working directory, if not the image's."),
    ] = None,
    label: Annotated[
        list[str] | None,
        _option("--label", "-l", metavar="KEY=VALUE", help="A label of the Job; repeatable."),
    ] = None,
    nodes: Annotated[
        int,
        _option(
            "--nodes",
            "-N",
            metavar="N",
            help="How many pods start together. They may share a machine.",
        ),
    ] = 1,
    framework: Annotated[
        str | None,
        _option(
            "--framework",
            metavar="NAME",
            help="Set the pods up for pytorch, mpi, ray or tensorflow.",
        ),
    ] = None,
    array: Annotated[
        str | None,
        _option(
            "--array",
            "-a",
            metavar="INDEXES",
            help="Run an array. For example, 0-199%8 is 200 trials, 8 at once.",
        ),
    ] = None,
    stdin: Annotated[
        bool,
        typer.Option(
            "--stdin", "-i", help="Pass standard input to the command. The image needs sh."
        ),
    ] = False,
    tty: Annotated[
        bool, typer.Option("--tty", "-t", help="With -i, give the command a terminal.")
    ] = False,
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Print the Job's name, and return.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the Job's YAML, and submit nothing.")
    ] = False,
) -> None:
    """Run a command as a Job: show why it waits, then its output, and exit with its code."""
    options = RunOptions(
        command=command,
        image=image,
        name=name,
        queue=queue,
        gpus=gpus,
        gpu_memory=gpu_memory,
        gpu_type=gpu_type,
        cpu=cpu,
        memory=memory,
        time=time,
        priority=priority,
        env=env or (),
        volumes=volume or (),
        workdir=workdir,
        labels=label or (),
        nodes=nodes,
        framework=framework,  # type: ignore[arg-type]
        array=array,
    )
    _check_mode(options, stdin=stdin, tty=tty, detach=detach)
    try:
        if dry_run:
            from cli.run_yaml import print_job

            print_job(cluster, namespace, options, interactive=stdin)
        else:
            raise typer.Exit(_start(cluster, namespace, options, stdin, tty, detach))
    except InvalidError as error:
        if error.field not in vars(options):
            raise
        flag = _FLAGS.get(error.field, f"--{error.field.replace('_', '-')}")
        raise CliError(f"{flag}: {error.problem}") from None
    except ApiError as error:
        if error.code in (403, 404) and namespace and namespace.isdecimal():
            raise CliError(f"{error}; -n is the namespace, and -N the number of pods") from None
        if not isinstance(error, AlreadyExistsError):
            raise
        raise CliError(f"--name: a Job named {name} exists; delete it, or choose another") from None


def _check_mode(options: RunOptions, *, stdin: bool, tty: bool, detach: bool) -> None:
    if tty and not stdin:
        raise CliError("-t needs -i, as in -it; a time limit is set with --time")
    several = {"--nodes": options.nodes != 1, "--framework": options.framework}
    for flag, given in (several | {"--array": options.array, "--detach": detach}).items():
        if stdin and given:
            raise CliError(f"-i joins you to a single pod, so it cannot go with {flag}")


def _start(
    cluster: Cluster,
    namespace: str | None,
    options: RunOptions,
    stdin: bool,
    tty: bool,
    detach: bool,
) -> int:
    from cli.run_foreground import Foreground
    from cli.run_session import Session
    from pyroclast.client.spec_submit import submit

    client = cluster.within(namespace)
    if detach:
        say(submit(client, cluster.client, options).name)
        return 0
    if tty and not os.isatty(0):
        cluster.warn("standard input is not a terminal, so -t is left out")
        tty = False
    signals = Signals()
    with signals.caught():
        handle = submit(client, cluster.client, options, interactive=stdin)
        tell(f"Job {handle.name} is submitted to queue {handle.last_seen.queue}.")
        if stdin:
            return Session(cluster, handle, signals).run(options.command, tty=tty)
        return Foreground(cluster, handle, signals).follow()
