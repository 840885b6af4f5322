"""`pyroclast certs`."""

from typing import Annotated

import typer

from cli.common import Cluster, KubeconfigOrAccount
from pyroclast.api import names

app = typer.Typer(no_args_is_help=True, help="Look after the webhook's certificate.")


@app.command()
def ensure(
    kubeconfig: KubeconfigOrAccount = None,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", help="Where the webhook runs.")
    ] = names.SYSTEM_NAMESPACE,
    secret_name: Annotated[
        str, typer.Option(help="The Secret that the webhook mounts.")
    ] = "volcano-admission-secret",
    host: Annotated[
        list[str] | None, typer.Option(help="A further name or address to cover; repeatable.")
    ] = None,
    renew: Annotated[bool, typer.Option("--renew", help="Renew even if it is not due.")] = False,
) -> None:
    """Create the webhook's Secret, renew it if due, and make the API server trust it."""
    from certs import secret

    for each in host or ():
        if not each or not each.isascii():
            raise typer.BadParameter(f"{each!r} is not a DNS name or address", param_hint="--host")
    outcome = secret.ensure(
        Cluster(kubeconfig).client, namespace, name=secret_name, extra_hosts=host or (), force=renew
    )
    reason = outcome.issued_because
    verdict = f"holds a new certificate: {reason}" if reason else "is up to date"
    typer.echo(f"Secret {namespace}/{secret_name} {verdict}")
