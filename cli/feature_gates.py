"""The flag `--feature-gates`."""

from typing import Annotated

import typer

from cli.common import warn
from pyroclast.api import queue_gate
from pyroclast.process import feature_gates

FeatureGates = Annotated[
    list[str] | None,
    typer.Option(help=f"Gates, as Name=true. Only {queue_gate.FEATURE} has an effect."),
]


def queue_gate_is_on(values: list[str] | None) -> bool:
    """Other gates get a warning, so that Volcano's settings work and a misspelling shows."""
    try:
        gates = feature_gates.parse(values or [])
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=feature_gates.FLAG) from None
    if others := [name for name in gates if name not in (queue_gate.FEATURE, "AllAlpha")]:
        warn(f"these feature gates have no effect: {', '.join(others)}")
    return feature_gates.has_queue_gate(gates)
