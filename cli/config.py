"""`pyroclast config`: the scheduler's configuration, without a cluster."""

from pathlib import Path
from typing import Annotated

import typer

from cli.common import FAILURE, CliError, say, warn

app = typer.Typer(no_args_is_help=True, help="Work with the scheduler's configuration.")


@app.command()
def check(
    file: Annotated[Path, typer.Argument(help="A configuration, or the ConfigMap that holds it.")],
) -> None:
    """List a configuration's problems. It fails even on those that the scheduler would ignore."""
    from pyroclast.api.documents import DocumentError
    from scheduler.config.parsing import CONFIG_KEY, configuration_in
    from scheduler.config.problems import Effect
    from scheduler.config.review import review

    try:
        text, embedded = configuration_in(file.read_bytes())
    except OSError as error:
        raise CliError(f"cannot read {file}: {error.strerror}") from None
    except DocumentError as error:
        raise CliError(f"{file}: {error}") from None
    where = f"{file}, in {CONFIG_KEY}" if embedded else file
    reviewed = review(text)
    for problem in reviewed.problems:
        warn(f"{where}: {problem}", "Warning" if problem.effect is Effect.HARMLESS else "Error")
    if reviewed.problems != reviewed.having(Effect.HARMLESS):
        raise typer.Exit(FAILURE)
    say(f"{file} is a valid configuration")


@app.command()
def default() -> None:
    """Print the configuration that applies when none is given."""
    from scheduler.config.parsing import default_text

    print(default_text(), end="")
