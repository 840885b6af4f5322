"""`pyroclast agent`."""

from pathlib import Path
from typing import Annotated

import typer

from cli.common import KubeconfigOrAccount
from colocation.options import AgentOptions, Driver, supported_features
from pyroclast.api import agent as known
from pyroclast.api import names
from pyroclast.api.duration import parse_duration
from pyroclast.process.options import ProcessOptions

app = typer.Typer()


def _period(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--sample-period") from None
    if seconds < 0.1:
        raise typer.BadParameter("it must be at least 100ms", param_hint="--sample-period")
    return seconds


@app.command()
def agent(
    kube_node_name: Annotated[
        str, typer.Option(envvar="KUBE_NODE_NAME", help="The name of this node.")
    ],
    kube_pod_name: Annotated[
        str, typer.Option(envvar="KUBE_POD_NAME", help="The agent's pod, for its events.")
    ] = "",
    kube_pod_namespace: Annotated[
        str, typer.Option(envvar="KUBE_POD_NAMESPACE", help="Where its ConfigMap is.")
    ] = names.SYSTEM_NAMESPACE,
    features: Annotated[
        list[str] | None,
        typer.Option(
            "--supported-features",
            help="Features that the configuration may turn on. * is all, and -NAME leaves one out.",
            show_default=known.DEFAULT_FEATURES,
        ),
    ] = None,
    oversubscription_ratio: Annotated[
        int, typer.Option(min=0, max=1000, help="The percentage of idle resources to offer.")
    ] = 60,
    include_system_usage: Annotated[
        bool, typer.Option(help="Count the whole node's use, not just its pods'.")
    ] = False,
    extend_resource_cpu_name: Annotated[
        str, typer.Option(help="The name under which idle millicores are offered.")
    ] = known.BATCH_CPU,
    extend_resource_memory_name: Annotated[
        str, typer.Option(help="The name under which idle memory is offered.")
    ] = known.BATCH_MEMORY,
    sample_period: Annotated[str, typer.Option(help="The time between samples of use.")] = "10s",
    sys_fs_path: Annotated[
        Path, typer.Option(envvar="SYS_FS_PATH", help="Where the node's /sys/fs is.")
    ] = Path(known.SYS_FS),
    kube_cgroup_root: Annotated[str, typer.Option(help="Kubelet's cgroupRoot.")] = "",
    cgroup_driver: Annotated[
        Driver | None,
        typer.Option(
            envvar="CGROUP_DRIVER",
            help="Kubelet's cgroup driver.",
            show_default="detected from its cgroups",
        ),
    ] = None,
    healthz_address: Annotated[
        str, typer.Option(help="The host at which to serve /healthz and /metrics.")
    ] = "127.0.0.1",
    healthz_port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port for /healthz and /metrics.")
    ] = known.PORT,
    kubeconfig: KubeconfigOrAccount = None,
    verbosity: Annotated[
        int, typer.Option("-v", "--v", help="The log level. 4 and above adds debugging messages.")
    ] = 0,
) -> None:
    """Run a node's colocation agent, which offers batch pods what services leave idle."""
    try:
        supported = supported_features(",".join(features or [known.DEFAULT_FEATURES]))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--supported-features") from None
    batch = extend_resource_cpu_name, extend_resource_memory_name
    if batch[0] == batch[1] or not all("/" in name for name in batch):
        message = "the two names must differ and have a prefix, such as example.com/batch-cpu"
        raise typer.BadParameter(message, param_hint="--extend-resource-{cpu,memory}-name")
    options = AgentOptions(
        node=kube_node_name,
        pod=kube_pod_name,
        namespace=kube_pod_namespace,
        supported=supported,
        ratio=oversubscription_ratio,
        include_system_usage=include_system_usage,
        batch_cpu=extend_resource_cpu_name,
        batch_memory=extend_resource_memory_name,
        sys_fs=sys_fs_path,
        kube_cgroup_root=kube_cgroup_root,
        driver=cgroup_driver,
        period=_period(sample_period),
    )
    from colocation.main import run

    address = f"{healthz_address}:{healthz_port}"
    process = ProcessOptions(
        kubeconfig, healthz_address=address, leader_elect=False, verbosity=verbosity
    )
    raise typer.Exit(run(process, options))
