"""Entry points: the command trees of `pyroclast`, `vcctl` and Volcano's one-word commands."""

import sys
from collections.abc import Sequence
from functools import partial

import typer

from cli import (
    about,
    admission,
    agent,
    certs,
    config,
    dashboard,
    defrag,
    demo,
    flows,
    gpus,
    job,
    job_list,
    job_logs,
    job_wait,
    maintenance,
    nodes,
    pods,
    preflight,
    processes,
    queue_line,
    queue_set,
    queues,
    run,
    running,
    sandbox,
    shortcuts,
    simulate,
    usage,
    why,
)

job.app.add_typer(job_list.app)
job.app.add_typer(job_logs.app)
job.app.add_typer(job_wait.app)
queues.app.add_typer(queue_line.app)
nodes.app.add_typer(maintenance.app)
queues.app.add_typer(queue_set.app)


def _client_commands() -> typer.Typer:
    tree = typer.Typer(no_args_is_help=True, callback=about.global_flags)
    tree.add_typer(job.app, name="job")
    tree.add_typer(queues.app, name="queue")
    tree.add_typer(pods.app, name="pod")
    tree.add_typer(flows.flow_app, name="jobflow")
    tree.add_typer(flows.template_app, name="jobtemplate")
    tree.add_typer(about.app)
    return tree


app = _client_commands()
app.add_typer(run.app)
app.add_typer(usage.app)
for module in (why, defrag, preflight, simulate, dashboard, demo, admission, processes, agent):
    app.add_typer(module.app)
app.add_typer(nodes.app, name="node")
app.add_typer(gpus.app, name="gpu")
app.add_typer(sandbox.app, name="sandbox")
app.add_typer(certs.app, name="certs")
app.add_typer(config.app, name="config")

PROGRAMS = {"pyroclast": app, "vcctl": _client_commands(), **shortcuts.PROGRAMS}


def main(program: str, args: Sequence[str] | None = None) -> int:
    """Run a program and return its exit code.

    Scripts written for Volcano's commands count on the namespace `default`, whatever the
    kubeconfig's context says. `pyroclast` follows the context, as kubectl does.
    """
    args = sys.argv[1:] if args is None else args
    if program == "pyroclast":
        return running.run(app, program, args)
    return running.run(PROGRAMS[program], program, running.without_log_flags(args), "default")


pyroclast = partial(main, "pyroclast")
vcctl = partial(main, "vcctl")
vsub = partial(main, "vsub")
vjobs = partial(main, "vjobs")
vqueues = partial(main, "vqueues")
vcancel = partial(main, "vcancel")
vsuspend = partial(main, "vsuspend")
vresume = partial(main, "vresume")
