"""`version` and `completion`: commands about the program itself."""

import platform
from enum import StrEnum
from typing import Annotated

import typer

from cli.common import say
from pyroclast import __version__
from pyroclast.api.job import JOBS

app = typer.Typer()


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"
    POWERSHELL = "powershell"


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"pyroclast {__version__}")
        raise typer.Exit


def global_flags(
    _version: Annotated[
        bool,
        typer.Option(
            "--version", is_eager=True, callback=_print_version, help="Print the version."
        ),
    ] = False,
) -> None:
    """Batch scheduling for Kubernetes, in place of Volcano."""


@app.command()
def version() -> None:
    """Print the versions of the program and of the Job API."""
    say(f"API Version: {JOBS.version}")
    say(f"Version: {__version__}")
    say(f"Python Version: {platform.python_version()}")
    say(f"OS/Arch: {platform.system().lower()}/{platform.machine()}")


@app.command()
def completion(
    ctx: typer.Context, shell: Annotated[Shell, typer.Argument(help="Your shell.")]
) -> None:
    """Print the script that completes commands, flags and the cluster's names in a shell."""
    from typer._completion_shared import get_completion_script

    program = ctx.find_root().info_name or ""
    variable = f"_{program.upper()}_COMPLETE"
    print(get_completion_script(prog_name=program, complete_var=variable, shell=shell))
