"""Entry points: the command trees of `pyroclast` and `vcctl`."""

import typer

from cli import admission, demo, processes, sandbox, why

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
for module in (admission, processes, demo, why):
    app.add_typer(module.app)
app.add_typer(sandbox.app, name="sandbox")


def pyroclast() -> None:
    app(prog_name="pyroclast")
