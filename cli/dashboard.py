"""`pyroclast dashboard`."""

from pathlib import Path
from typing import Annotated

import typer

from cli.common import CliError, Cluster, with_cluster

app = typer.Typer()


@app.command()
@with_cluster
def dashboard(
    cluster: Cluster,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8780,
    listen_address: Annotated[
        str, typer.Option(help="The address to serve on. Only loopback without --sign-in.")
    ] = "127.0.0.1",
    sign_in: Annotated[
        bool, typer.Option("--sign-in", help="Each viewer gives a token, and acts as its owner.")
    ] = False,
    tls_cert_file: Annotated[Path | None, typer.Option(help="Serve HTTPS with this.")] = None,
    tls_private_key_file: Annotated[Path | None, typer.Option(help="Its private key.")] = None,
) -> None:
    """Serve a live web page of the cluster's queues, Jobs and cards."""
    from dashboard.guards import is_loopback
    from dashboard.server import serve
    from pyroclast.process import logs

    if not sign_in and not is_loopback(listen_address):
        raise CliError(
            f"anyone who can reach --listen-address {listen_address!r} would act with your "
            "credentials; use a loopback address, or add --sign-in"
        )
    tls = (tls_cert_file, tls_private_key_file) if tls_cert_file and tls_private_key_file else None
    if not tls and (tls_cert_file or tls_private_key_file):
        raise CliError("give both --tls-cert-file and --tls-private-key-file, or neither")
    connection = cluster.client.connection
    logs.configure()
    serve(connection, (listen_address, port), sign_in=sign_in, tls=tls, announce=_announce)


def _announce(url: str) -> None:
    print(f"The dashboard is at {url} (Ctrl-C stops it)", flush=True)
