"""The demo's course: find or start a cluster, submit, watch, explain, clean up."""

import contextlib
import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.live import Live

from pyroclast.api.core import NAMESPACES, NODES
from pyroclast.api.job import JOBS, JobPhase
from pyroclast.api.meta import Json
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.wording import count
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.connection import Connection
from pyroclast.kube.errors import NotFoundError
from pyroclast.terminal import printable
from sandbox import launch
from sandbox.demo import workload
from sandbox.demo.board import Board
from sandbox.demo.errors import USE_EXISTING, NoControlPlaneError
from sandbox.errors import SandboxError

_POLL_SECONDS = 0.5
_LINE_SECONDS = 2
_STALLED_SECONDS = 180
_FROM_CACHE = {"resourceVersion": "0"}  # polling must not take the server from the scheduler


@dataclass(frozen=True)
class Target:
    client: BlockingClient
    kubectl: list[str]


def on_sandbox(programs: Path | None) -> None:
    console = _console()
    with launch.exit_on_termination(), tempfile.TemporaryDirectory(prefix="pyroclast-") as folder:
        console.print("Starting a real Kubernetes control plane, with simulated GPU nodes...")
        try:
            sandbox = launch.up(Path(folder), launch.Options(programs=programs))
        except (SandboxError, OSError) as error:
            raise NoControlPlaneError(str(error)) from error
        try:
            _perform(Target(sandbox.client, sandbox.kubectl_command), console)
        finally:
            sandbox.down()
    console.print("The sandbox is gone. `pyroclast sandbox up` starts one that stays.")


def on_existing(kubeconfig: str | None) -> None:
    client = BlockingClient(Connection(kubeconfig))
    if not (kubectl := shutil.which("kubectl")):
        raise SandboxError("the demo submits its Jobs with kubectl, which is not on PATH")
    try:
        client.list(JOBS, "default")
    except NotFoundError:
        raise SandboxError(
            f"Pyroclast is not installed on {client.connection.server}. {USE_EXISTING}"
        ) from None
    flags = [f"--kubeconfig={kubeconfig}"] if kubeconfig else []
    console = _console()
    with launch.exit_on_termination():
        _perform(Target(client, [kubectl, *flags]), console)
    console.print("The demo's namespace is being deleted.")


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def _perform(target: Target, console: Console) -> None:
    hardware = workload.Hardware.of(target.client.list(NODES))
    jobs = workload.jobs(hardware)
    gangs = sum(job["spec"]["minAvailable"] > 1 for job in jobs)
    cards = f"{len(hardware.cards)} GPUs" if hardware.cards else "no shared GPUs, so CPU stands in"
    console.print(f"The cluster has {count(len(hardware.nodes), 'node')} and {cards}.")
    console.print(
        f"Submitting {len(jobs)} inference Jobs with kubectl. {gangs} are gangs, and the first,"
        f" {workload.IMPOSSIBLE}, can never fit."
    )
    began = time.monotonic()
    with _namespace(target.client) as namespace, ThreadPoolExecutor(1) as background:
        submission = background.submit(_submit, target, namespace, jobs)
        boards = _boards(target.client, namespace, hardware, submission, len(jobs) - 1)
        last = _display(boards, console, began)
    console.print(
        f"\n{last.counts[JobPhase.COMPLETED]} Jobs completed in {time.monotonic() - began:.0f} s."
        f" {workload.IMPOSSIBLE} held none of them up, and says why it waits:"
    )
    console.print(f"  {printable(last.reasons[workload.IMPOSSIBLE])}\n", style="yellow")


@contextlib.contextmanager
def _namespace(client: BlockingClient) -> Iterator[str]:
    made = client.create(NAMESPACES, {"metadata": {"generateName": "pyroclast-demo-"}})
    try:
        yield made.key
    finally:
        client.delete(NAMESPACES, made)


def _submit(target: Target, namespace: str, jobs: list[Json]) -> None:
    """The server validates anyway. kubectl's own check reads the schema anew for each object."""
    done = subprocess.run(
        [*target.kubectl, "create", "--namespace", namespace, "--validate=false", "--filename=-"],
        input="\n".join(map(json.dumps, jobs)),
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        first = done.stderr.strip().partition("\n")[0]
        raise SandboxError(f"kubectl could not submit the Jobs: {first}")


def _boards(
    client: BlockingClient,
    namespace: str,
    hardware: workload.Hardware,
    submission: Future[None],
    fitting: int,
) -> Iterator[Board]:
    """Poll until every Job that fits has completed, and the one that cannot has a pending
    reason."""
    phases: dict[str, str] = {}
    changed = time.monotonic()
    while True:
        if submission.done():
            submission.result()
        groups = client.list(POD_GROUPS, namespace, **_FROM_CACHE)
        pods = client.list(PODS, namespace, fieldSelector="status.phase!=Succeeded", **_FROM_CACHE)
        board = Board.of(client.list(JOBS, namespace, **_FROM_CACHE), groups, pods, hardware.cards)
        yield board
        if board.counts[JobPhase.COMPLETED] == fitting and workload.IMPOSSIBLE in board.reasons:
            return
        if failed := [name for name, phase in board.phases.items() if phase == JobPhase.FAILED]:
            raise SandboxError(f"these Jobs failed: {', '.join(failed)}")
        if board.phases != phases:
            phases, changed = board.phases, time.monotonic()
        elif time.monotonic() - changed > _STALLED_SECONDS:
            reasons = "".join(f"\n  {name}: {why}" for name, why in board.reasons.items())
            raise SandboxError(
                f"nothing has moved for {_STALLED_SECONDS} s."
                + (reasons or " Are the scheduler and the controllers running?")
            )
        time.sleep(_POLL_SECONDS)


def _display(boards: Iterator[Board], console: Console, began: float) -> Board:
    """Show the readings as they come, and return the last."""
    if console.is_interactive:
        with Live(console=console, auto_refresh=False) as live:
            for board in boards:
                live.update(board.picture(time.monotonic() - began), refresh=True)
        return board
    due = 0.0
    for board in boards:
        if (elapsed := time.monotonic() - began) >= due:
            console.print(board.line(elapsed))
            due = elapsed + _LINE_SECONDS
    console.print(board.line(time.monotonic() - began))
    return board
