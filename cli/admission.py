"""`pyroclast admission` and `pyroclast admission-init`."""

import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from cli.common import Cluster, KubeconfigOrAccount
from cli.feature_gates import FeatureGates, queue_gate_is_on
from pyroclast.api import limits, names
from pyroclast.process.options import words_in

app = typer.Typer()


@app.command()
def admission(
    tls_cert_file: Annotated[Path, typer.Option(help="The certificate; reloaded when renewed.")],
    tls_private_key_file: Annotated[Path, typer.Option(help="The certificate's private key.")],
    kubeconfig: KubeconfigOrAccount = None,
    master: Annotated[str | None, typer.Option(help="Overrides the API server's address.")] = None,
    listen_address: Annotated[str, typer.Option(help="The address to serve on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The HTTPS port.")] = 8443,
    scheduler_name: Annotated[
        list[str] | None,
        typer.Option(
            help="A schedulerName to serve; repeatable. Jobs default to the first.",
            show_default="volcano",
        ),
    ] = None,
    enabled_admission: Annotated[
        str,
        typer.Option(
            help="The hooks to enforce, such as /jobs/mutate,/jobs/validate. The others admit "
            "everything, but submitters are always recorded.",
            show_default="all",
        ),
    ] = "",
    admission_conf: Annotated[
        Path | None, typer.Option(help="Resource groups for /pods/mutate, reloaded live.")
    ] = None,
    webhook_namespace: Annotated[
        str, typer.Option(help="Where Pyroclast is installed.")
    ] = names.SYSTEM_NAMESPACE,
    max_queue_depth: Annotated[
        int,
        typer.Option(
            min=1,
            max=limits.MAX_QUEUE_DEPTH,
            help="How many levels of queues there may be under root, up to 64.",
        ),
    ] = limits.DEFAULT_QUEUE_DEPTH,
    enable_root_queue_protection: Annotated[
        bool, typer.Option(help="Refuse changes to the root queue's resources.")
    ] = True,
    enable_queue_allocated_pods_check: Annotated[
        bool, typer.Option(help="Refuse to delete a queue that runs pods.")
    ] = False,
    feature_gates: FeatureGates = None,
    verbosity: Annotated[
        int, typer.Option("-v", "--v", help="The log level. 4 and above adds debugging messages.")
    ] = 0,
) -> None:
    """Run the admission webhook."""
    from admission.hooks import HOOKS
    from admission.server import serve
    from admission.settings import Settings
    from pyroclast.kube.connection import Connection
    from pyroclast.process import logs

    enabled = tuple(words_in([enabled_admission]))
    if unknown := [path for path in enabled if path not in HOOKS]:
        message = f"there is no {unknown[0]}; choose from {', '.join(HOOKS)}"
        raise typer.BadParameter(message, param_hint="--enabled-admission")
    settings = Settings(
        scheduler_names=tuple(words_in(scheduler_name or [])) or (names.SCHEDULER_NAME,),
        namespace=webhook_namespace,
        enabled=enabled or None,
        admission_conf=admission_conf,
        max_queue_depth=max_queue_depth,
        protect_root_queue=enable_root_queue_protection,
        check_allocated_pods=enable_queue_allocated_pods_check,
        queue_gate=queue_gate_is_on(feature_gates),
    )
    logs.configure(verbosity)
    connection = Connection(kubeconfig, master=master, agent="pyroclast-admission")
    try:
        serve(settings, connection, listen_address, port, tls_cert_file, tls_private_key_file)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--admission-conf") from None


@app.command()
def admission_init(
    kubeconfig: KubeconfigOrAccount = None,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", help="Where Pyroclast is installed.")
    ] = names.SYSTEM_NAMESPACE,
    secret_name: Annotated[
        str, typer.Option(help="The Secret that the webhook mounts.")
    ] = "volcano-admission-secret",
    certificate: Annotated[bool, typer.Option(help="Make and renew the certificate.")] = True,
    once: Annotated[bool, typer.Option("--once", help="Exit after one round.")] = False,
) -> None:
    """Keep the certificate, the rules for pods and the scheduler's ConfigMap in place."""
    from manifests import init
    from pyroclast.process import logs

    steps = init.steps(Cluster(kubeconfig).client, namespace, secret_name if certificate else None)
    if once:
        for step in steps:
            step()
        return
    logs.configure()
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    init.repeat(steps, stop)
