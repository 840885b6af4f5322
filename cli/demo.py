"""`pyroclast demo`."""

from typing import Annotated

import typer

from cli.sandbox import Programs, reporting

app = typer.Typer()


@app.command()
def demo(
    existing: Annotated[
        bool,
        typer.Option("--existing", help="Use the cluster of $KUBECONFIG instead of a sandbox."),
    ] = False,
    kubeconfig: Annotated[
        str | None, typer.Option("--kubeconfig", "-k", help="Use the cluster of this file.")
    ] = None,
    programs: Programs = None,
) -> None:
    """Watch a backlog of vGPU inference Jobs drain, in about a minute."""
    from sandbox.demo import show

    with reporting():
        if existing or kubeconfig:
            show.on_existing(kubeconfig)
        else:
            show.on_sandbox(programs)
