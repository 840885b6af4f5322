"""`pyroclast controllers` and `pyroclast scheduler`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from cli.common import KubeconfigOrAccount, warn, with_flags
from cli.feature_gates import FeatureGates, queue_gate_is_on
from pyroclast.api import names
from pyroclast.api.duration import parse_duration
from pyroclast.api.nodeshard import AGENT_SCHEDULER_NAME, SHARDING_CONFIG_MAP
from pyroclast.process.options import ProcessOptions, split_address, words_in
from pyroclast.spelling import did_you_mean
from scheduler.config.flags import Flags, ShardingMode

app = typer.Typer()


def _address(text: str) -> str:
    if text:
        try:
            split_address(text)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None
    return text


def _seconds(flag: str, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=flag) from None


def _shared_flags(
    kubeconfig: KubeconfigOrAccount = None,
    master: Annotated[str | None, typer.Option(help="Overrides the API server's address.")] = None,
    scheduler_name: Annotated[
        list[str] | None,
        typer.Option(help="A schedulerName to serve; repeatable.", show_default="volcano"),
    ] = None,
    healthz_address: Annotated[
        str, typer.Option(help="Serve /healthz and /readyz at host:port.", callback=_address)
    ] = "",
    listen_address: Annotated[
        str, typer.Option(help="Serve /metrics at host:port.", callback=_address)
    ] = "",
    leader_elect: Annotated[bool, typer.Option(help="Work only while holding a Lease.")] = True,
    leader_elect_resource_namespace: Annotated[
        str, typer.Option(help="Where the Lease lives.")
    ] = names.SYSTEM_NAMESPACE,
    leader_elect_lease_duration: Annotated[
        str, typer.Option(help="How long a standby waits for a silent leader.")
    ] = "15s",
    leader_elect_renew_deadline: Annotated[
        str, typer.Option(help="How long a leader goes on without a renewal.")
    ] = "10s",
    leader_elect_retry_period: Annotated[
        str, typer.Option(help="The pause between attempts to take or renew the Lease.")
    ] = "2s",
    verbosity: Annotated[
        int, typer.Option("-v", "--v", help="The log level. 4 and above adds debugging messages.")
    ] = 0,
) -> ProcessOptions:
    duration = _seconds("--leader-elect-lease-duration", leader_elect_lease_duration)
    deadline = _seconds("--leader-elect-renew-deadline", leader_elect_renew_deadline)
    period = _seconds("--leader-elect-retry-period", leader_elect_retry_period)
    if not 0 < period < deadline < duration:
        raise typer.BadParameter("the lease needs 0 < retry period < renew deadline < duration")
    served = [name for each in scheduler_name or [] for name in each.split(",") if name]
    return ProcessOptions(
        kubeconfig=kubeconfig,
        master=master,
        scheduler_names=tuple(served) or (names.SCHEDULER_NAME,),
        healthz_address=healthz_address,
        listen_address=listen_address,
        leader_elect=leader_elect,
        lease_namespace=leader_elect_resource_namespace,
        lease_duration=duration,
        lease_renew_deadline=deadline,
        lease_retry_period=period,
        verbosity=verbosity,
    )


def _process(command: Callable[..., None]) -> Callable[..., None]:
    return app.command()(with_flags(_shared_flags, command))


@_process
def controllers(
    options: ProcessOptions,
    inherit_owner_annotations: Annotated[
        bool,
        typer.Option(
            help="Apply a workload's annotations, such as group-min-member, to its PodGroup."
        ),
    ] = True,
    controllers: Annotated[
        list[str] | None,
        typer.Option(
            help="Which controllers run. * is all, +name adds one, -name leaves one out, and "
            "bare names run only those. These are optional: sharding-controller, "
            "pg-controller, cronjob-controller, hyperNode-controller and "
            "colocation-config-controller.",
            show_default="*,-sharding-controller",
        ),
    ] = None,
    sharding_configmap: Annotated[
        str, typer.Option(help="The sharding controller's ConfigMap, reloaded live.")
    ] = SHARDING_CONFIG_MAP,
    sharding_configmap_namespace: Annotated[
        str, typer.Option(help="Where that ConfigMap is.", show_default="where the Lease is")
    ] = "",
) -> None:
    """Run the controllers of Jobs, PodGroups, Queues, CronJobs and JobFlows."""
    from controllers import selection
    from controllers.main import Options, run

    words = words_in(controllers or [])
    for name in (word.lstrip("+-") for word in words):
        if name not in ("*", *selection.NAMES):
            warn(f"--controllers: there is no {name}{did_you_mean(name, selection.NAMES)}")
    try:
        enabled = selection.select(words)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--controllers") from None
    namespace = sharding_configmap_namespace or options.lease_namespace
    own = Options(enabled, inherit_owner_annotations, sharding_configmap, namespace)
    raise typer.Exit(run(options, own))


_Conf = Annotated[
    Path | None, typer.Option(help="A configuration in Volcano's format, reloaded live.")
]
_NodeSelector = Annotated[
    list[str] | None, typer.Option(help="Use only nodes labelled key:value; repeatable.")
]
_Mode = Annotated[
    ShardingMode, typer.Option(help="Use only its NodeShard's nodes (hard), or those first (soft).")
]
_Shard = Annotated[
    str, typer.Option(help="The name of its NodeShard.", show_default="its scheduler name")
]


@_process
def scheduler(
    options: ProcessOptions,
    scheduler_conf: _Conf = None,
    node_selector: _NodeSelector = None,
    trial_queue: Annotated[
        list[str] | None,
        typer.Option(help="Run beside Volcano's scheduler, for this queue alone; repeatable."),
    ] = None,
    scheduler_sharding_mode: _Mode = ShardingMode.NONE,
    scheduler_sharding_name: _Shard = "",
    feature_gates: FeatureGates = None,
) -> None:
    """Run the scheduler."""
    from scheduler.main import run

    queues = [name for each in trial_queue or [] for name in each.split(",") if name]
    if trial_queue and not queues:
        raise typer.BadParameter("it needs the name of a queue", param_hint="--trial-queue")
    if queues and (names.SCHEDULER_NAME in options.scheduler_names or not node_selector):
        message = "a trial needs a --node-selector, and a --scheduler-name other than volcano"
        raise typer.BadParameter(message, param_hint="--trial-queue")
    shard = scheduler_sharding_name or options.scheduler_names[0]
    flags = Flags(scheduler_sharding_mode, shard, queue_gates=queue_gate_is_on(feature_gates))
    raise typer.Exit(run(options, scheduler_conf, node_selector or [], queues, flags))


@_process
def agent_scheduler(
    options: ProcessOptions,
    scheduler_conf: _Conf = None,
    node_selector: _NodeSelector = None,
    scheduler_sharding_mode: _Mode = ShardingMode.NONE,
    scheduler_sharding_name: _Shard = "",
) -> None:
    """Run the scheduler for single pods that name agent-scheduler. It knows no gangs or queues."""
    from scheduler.main import run

    if options.scheduler_names == (names.SCHEDULER_NAME,):
        options = replace(options, scheduler_names=(AGENT_SCHEDULER_NAME,))
    shard = scheduler_sharding_name or options.scheduler_names[0]
    flags = Flags(scheduler_sharding_mode, shard, agent=True)
    raise typer.Exit(run(options, scheduler_conf, node_selector or [], [], flags))
