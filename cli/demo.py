"""`pyroclast demo`."""

import importlib.util
import sys
from pathlib import Path
from typing import Annotated

import typer

from cli.common import CliError, say
from cli.sandbox import Programs, reporting
from sandbox.demo.errors import NoControlPlaneError

app = typer.Typer()

_NODES = 4
_CARDS_EACH = 4


@app.command()
def demo(
    existing: Annotated[
        bool,
        typer.Option(
            "--existing",
            help="Use the cluster of $KUBECONFIG instead of a sandbox. The demo creates a "
            "namespace there, and deletes it afterwards.",
        ),
    ] = False,
    kubeconfig: Annotated[
        str | None, typer.Option("--kubeconfig", "-k", help="Use the cluster of this file.")
    ] = None,
    simulate: Annotated[
        bool | None,
        typer.Option(
            help="Use the simulator, with no cluster.", show_default="if no sandbox can run"
        ),
    ] = None,
    programs: Programs = None,
) -> None:
    """Watch a backlog of vGPU inference Jobs drain, in about a minute."""
    if simulate and (existing or kubeconfig):
        raise CliError("--simulate uses no cluster; leave out --existing and --kubeconfig")
    with reporting():
        if simulate:
            _in_simulator()
        elif existing or kubeconfig:
            from sandbox.demo import show

            show.on_existing(kubeconfig)
        else:
            _in_sandbox(programs, fall_back=simulate is None)


def _in_sandbox(programs: Path | None, *, fall_back: bool) -> None:
    try:
        if importlib.util.find_spec("fcntl") is None:
            raise NoControlPlaneError(f"it needs Linux, and this is {sys.platform}.")
        from sandbox.demo import show

        show.on_sandbox(programs)
    except NoControlPlaneError as error:
        if not fall_back:
            raise
        for line in f"Note: {error}".splitlines():
            say(line.expandtabs())
        say()
        say("Falling back to the simulator.")
        _in_simulator()


def _in_simulator() -> None:
    from cli import simulation_view
    from pyroclast.api.core import Node
    from pyroclast.api.meta import parse
    from sandbox.demo import workload
    from sandbox.nodes.builder import node
    from simulator.input.reading import add_objects
    from simulator.input.scenario import Scenario

    nodes = [node(f"node-{number}", cards=_CARDS_EACH) for number in range(_NODES)]
    jobs = workload.jobs(workload.Hardware.of([parse(each, Node) for each in nodes]))
    say("This is the real scheduler's engine in virtual time, with no cluster and no containers.")
    say(
        f"It gets {len(jobs)} inference Jobs for {_NODES * _CARDS_EACH} GPUs."
        f" The first, {workload.IMPOSSIBLE}, can never fit."
    )
    say()
    scenario = Scenario()
    add_objects(scenario, [*nodes, *jobs], "the demo")
    simulation_view.show(simulation_view.run_all([scenario]))
    say()
    say("Try a change next: pyroclast simulate examples/simulate --try-nodes 2 --html report.html")
