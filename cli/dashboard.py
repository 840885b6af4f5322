"""`pyroclast dashboard`."""

import os
import stat
import sys
from pathlib import Path
from typing import Annotated

import typer

from cli.common import CliError, Cluster, warn, with_cluster

app = typer.Typer()


@app.command()
@with_cluster
def dashboard(
    cluster: Cluster,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port to serve on. 0 picks a free one.")
    ] = 8780,
    listen_address: Annotated[
        str,
        typer.Option(
            help="The address to serve on. Without --sign-in it must be a loopback address."
        ),
    ] = "127.0.0.1",
    sign_in: Annotated[
        bool,
        typer.Option(
            "--sign-in",
            help="Have each viewer sign in with a token, and act with that token's rights.",
        ),
    ] = False,
    tls_cert_file: Annotated[
        Path | None, typer.Option(help="Serve HTTPS with this certificate.")
    ] = None,
    tls_private_key_file: Annotated[
        Path | None, typer.Option(help="The certificate's private key.")
    ] = None,
) -> None:
    """Serve a live web page of the cluster's queues, Jobs and GPUs."""
    from dashboard.guards import is_loopback
    from dashboard.server import serve
    from pyroclast.process import logs

    if not sign_in and not is_loopback(listen_address):
        raise CliError(
            f"--listen-address {listen_address!r} would offer your credentials over the network; "
            "use a loopback address, or add --sign-in"
        )
    tls = (tls_cert_file, tls_private_key_file) if tls_cert_file and tls_private_key_file else None
    if not tls and (tls_cert_file or tls_private_key_file):
        raise CliError("give both --tls-cert-file and --tls-private-key-file, or neither")
    connection = cluster.client.connection
    if not sign_in:
        _keep_output_private()
    logs.configure()
    serve(connection, (listen_address, port), sign_in=sign_in, tls=tls, announce=_announce)


def _keep_output_private() -> None:
    """The link holds the secret, and a shell makes the file of `> log` readable by everyone."""
    mode = os.fstat(sys.stdout.fileno()).st_mode
    if os.name == "posix" and stat.S_ISREG(mode) and mode & 0o077:
        try:
            os.fchmod(sys.stdout.fileno(), mode & 0o700)
        except OSError as error:
            cause = f"cannot keep others from reading the link in the output file: {error.strerror}"
            raise CliError(f"{cause}; send the output elsewhere") from None
        warn("the link holds a secret, so only you can now read the output file", "Note")


def _announce(url: str) -> None:
    print(f"The dashboard is at {url} (Ctrl-C stops it)", flush=True)
