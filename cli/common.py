"""What the commands share: flags, the cluster connection, users' files, and safe printing."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from pyroclast.api.core import NAMESPACES
from pyroclast.api.meta import Json, Object, Resource
from pyroclast.client import Client, InvalidError, manifests
from pyroclast.client import cluster as connected
from pyroclast.kube import calls
from pyroclast.kube.errors import KubeError
from pyroclast.terminal import printable

FAILURE = 255
"""The exit code of every error, as with Volcano's vcctl."""

KubeconfigOrAccount = Annotated[
    str | None,
    typer.Option(
        help="The kubeconfig. Without it, $KUBECONFIG or the pod's service account is used."
    ),
]
"""The flag of the commands that usually run in a pod."""


class CliError(Exception):
    """A failure that the user can put right. It is shown as one line."""


def say(line: object = "") -> None:
    print(printable(line))


def warn(message: object, label: str = "Warning") -> None:
    lines = (line.strip() for line in str(message).splitlines())
    print(f"{label}: {printable(' '.join(filter(None, lines)))}", file=sys.stderr)


@contextlib.contextmanager
def as_flags(*arguments: str) -> Iterator[None]:
    """Report a wrong argument of the Python client as the flag of the same name."""
    try:
        yield
    except InvalidError as error:
        if error.field not in arguments:
            raise
        raise CliError(f"--{error.field.replace('_', '-')}: {error.problem}") from None


def read_file(path: str | Path) -> list[Json]:
    """The documents in a user's file, or on standard input for `-`. There is at least one."""
    if str(path) == "-":
        return manifests.documents_in(sys.stdin.buffer.read(), "standard input")
    return manifests.documents_in(Path(path), str(path))


@dataclass
class Cluster(connected.Cluster):
    """The cluster that the flags name."""

    warn: Callable[[str], None] = warn
    home: str | None = None
    """The namespace to assume instead of the context's. Volcano's commands assume `default`."""

    @classmethod
    def of(cls, command: typer.Context) -> "Cluster":
        flags = command.params
        cluster = cls(flags.get("kubeconfig"), flags.get("master"), flags.get("context"))
        cluster.home = (command.find_root().obj or {}).get("home")
        cluster.acts_as, cluster.acts_as_groups = flags.get("as_user"), flags.get("as_group") or ()
        if cluster.acts_as_groups and not cluster.acts_as:
            raise CliError("--as-group needs --as")
        return cluster

    @property
    def is_volcanos(self) -> bool:
        """Whether the command is one of Volcano's, which print only what their scripts expect."""
        return self.home is not None

    def namespace(self, given: str | None) -> str:
        if given:
            return connected.checked_namespace(given, "--namespace")
        return self.home or self.client.connection.namespace

    def within(self, namespace: str | None) -> Client:
        """The Python client, in the namespace of `--namespace` or in the default one."""
        return Client.of(self, self.namespace(namespace))


@dataclass(frozen=True)
class Names:
    """Shell completion of one kind's names. A cluster that does not answer offers none."""

    resource: Resource[Any]

    def complete(self, ctx: typer.Context) -> list[str]:
        try:
            cluster = Cluster.of(ctx)
            cluster.timeout = 3
            namespace = cluster.namespace(ctx.params.get("namespace"))
            body = cluster.client.send(calls.page(self.resource, namespace, {}, ""))
        except (KubeError, CliError):
            return []
        items = msgspec.json.decode(body, type=calls.Page).items or ()
        return [msgspec.json.decode(item, type=Object).metadata.name for item in items]


def name_option(resource: Resource[Any], *flags: str, help: str = "") -> Any:
    """A flag that names an object, and completes from the cluster."""
    help = help or f"The {resource.kind}'s name."
    return typer.Option(*flags, help=help, autocompletion=Names(resource).complete)


def name_argument(resource: Resource[Any]) -> Any:
    complete = Names(resource).complete
    return typer.Argument(metavar="NAME", help="The same as --name.", autocompletion=complete)


def one_name(resource: Resource[Any], argument: str, flag: str) -> str:
    """The name, which may be given as an argument or by Volcano's flag."""
    if argument and flag and argument != flag:
        raise CliError(f"two names were given: {argument!r} and --name {flag!r}")
    if not argument and not flag:
        raise CliError(f"name the {resource.kind} with --name")
    return argument or flag


Kubeconfig = Annotated[
    str | None,
    typer.Option(
        "--kubeconfig",
        "-k",
        help="The kubeconfig. Without it, $KUBECONFIG, the pod's service account or "
        "~/.kube/config is used.",
    ),
]
Master = Annotated[
    str | None, typer.Option("--master", "-s", help="Overrides the API server's address.")
]
KubeContext = Annotated[str | None, typer.Option("--context", help="A context in the kubeconfig.")]
Namespace = Annotated[
    str | None, name_option(NAMESPACES, "--namespace", "-n", help="The namespace.")
]
AllNamespaces = Annotated[
    bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")
]


def _cluster_flags(
    ctx: typer.Context,
    kubeconfig: Kubeconfig = None,
    master: Master = None,
    context: KubeContext = None,
    as_user: Annotated[
        str | None, typer.Option("--as", help="Act as this user, as in kubectl.")
    ] = None,
    as_group: Annotated[
        list[str] | None, typer.Option(help="Act as a member of this group; repeatable.")
    ] = None,
) -> Cluster:
    return Cluster.of(ctx)


def with_flags(reader: Callable[..., Any], command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags of `reader` to `command`, whose first argument is what `reader` returns."""
    shared = inspect.signature(reader).parameters
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def run(**flags: Any) -> None:
        command(reader(**{name: flags.pop(name) for name in shared}), **flags)

    keywords = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = reader.__annotations__ | command.__annotations__
    return run


def with_cluster(command: Callable[..., None]) -> Callable[..., None]:
    return with_flags(_cluster_flags, command)
