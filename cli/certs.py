"""`pyroclast certs`."""

from typing import Annotated

import typer

from pyroclast.api import names

app = typer.Typer(no_args_is_help=True, help="Look after the webhook's certificate.")


@app.command()
def ensure(
    kubeconfig: Annotated[
        str | None, typer.Option(help="Default: $KUBECONFIG, else the pod's service account.")
    ] = None,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", help="Where the webhook runs.")
    ] = names.SYSTEM_NAMESPACE,
    host: Annotated[
        list[str] | None, typer.Option(help="A further name or address to cover; repeatable.")
    ] = None,
    renew: Annotated[bool, typer.Option("--renew", help="Renew even if it is not due.")] = False,
) -> None:
    """Create the webhook's Secret, renew it if due, and make the API server trust it."""
    from certs import secret
    from pyroclast.kube.blocking import BlockingClient
    from pyroclast.kube.connection import Connection
    from pyroclast.kube.errors import KubeError

    for each in host or ():
        if not each or not each.isascii():
            raise typer.BadParameter(f"{each!r} is not a DNS name or address", param_hint="--host")
    try:
        client = BlockingClient(Connection(kubeconfig))
        outcome = secret.ensure(client, namespace, extra_hosts=host or (), force=renew)
    except KubeError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(1) from None
    reason = outcome.issued_because
    verdict = f"holds a new certificate: {reason}" if reason else "is up to date"
    typer.echo(f"Secret {namespace}/{secret.SECRET} {verdict}")
