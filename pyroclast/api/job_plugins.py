"""The Job plugins' names and arguments, which admission checks and the Job controller uses.

Arguments are flags in Go's syntax: `-name` or `--name`, with `=value` or the next item as the
value. A switch takes a value only after `=`.
"""

import re
from collections.abc import Sequence
from typing import Annotated, Any, NewType

import msgspec

from pyroclast.api.booleans import parse_bool
from pyroclast.spelling import did_you_mean

Port = NewType("Port", int)

_INTEGER = re.compile(r"[+-]?(0[xX][0-9a-fA-F_]+|0[oO]?[0-7_]*|0[bB][01_]+|[1-9][0-9_]*)")
_FLAG = re.compile(r"--?([A-Za-z][\w.-]{0,63})(?:=(.*))?", re.DOTALL)
_Text = Annotated[str, "may be empty"]


class ArgumentError(ValueError):
    """A bad argument. The text never repeats a value, which may be a private key."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index
        """The position of the bad argument in the plugin's list."""


class Arguments(msgspec.Struct, frozen=True, rename="kebab"):
    """One plugin's settings. A field's encoded name is its flag."""


class EnvArguments(Arguments, frozen=True):
    pass


class SvcArguments(Arguments, frozen=True):
    publish_not_ready_addresses: bool = False
    disable_network_policy: bool = False
    inject_hosts_env: bool = True


class SshArguments(Arguments, frozen=True):
    ssh_key_file_path: str = "/root/.ssh"
    ssh_private_key: _Text = ""
    ssh_public_key: _Text = ""
    ssh_port: int = 22
    no_root: bool = False
    """Volcano dropped this switch, but Jobs still pass it. It does nothing."""

    @property
    def port(self) -> int:
        return self.ssh_port if 0 < self.ssh_port < 2**16 else 22


class TensorflowArguments(Arguments, frozen=True):
    ps: _Text = "ps"
    worker: _Text = "worker"
    chief: _Text = "chief"
    evaluator: _Text = "evaluator"
    port: Port = Port(2222)


class PytorchArguments(Arguments, frozen=True):
    master: _Text = "master"
    worker: _Text = "worker"
    port: Port = Port(23456)
    wait_master_enabled: bool = False
    wait_master_timeout: int = 300
    wait_master_image: str = "busybox:1.36.1"


class MpiArguments(Arguments, frozen=True):
    master: _Text = "master"
    worker: _Text = "worker"
    port: Port = Port(22)


class RayArguments(Arguments, frozen=True, rename="camel"):
    head: _Text = "head"
    worker: _Text = "worker"
    head_container: _Text = "head"
    worker_container: _Text = "worker"
    port: Port = Port(6379)
    dashboard_port: Port = Port(8265)
    client_port: Port = Port(10001)


class HcclRankArguments(Arguments, frozen=True):
    master: _Text = "master"
    worker: _Text = "worker"


ARGUMENT_TYPES: dict[str, type[Arguments]] = {
    "env": EnvArguments,
    "svc": SvcArguments,
    "ssh": SshArguments,
    "tensorflow": TensorflowArguments,
    "pytorch": PytorchArguments,
    "mpi": MpiArguments,
    "ray": RayArguments,
    "hcclrank": HcclRankArguments,
}
PLUGIN_NAMES = tuple(ARGUMENT_TYPES)
"""In the order in which they run: hcclrank reads the `RANK` that pytorch sets."""

_FLAGS = {
    name: {field.encode_name: field for field in msgspec.structs.fields(kind)}
    for name, kind in ARGUMENT_TYPES.items()
}


def parse_arguments(name: str, args: Sequence[str]) -> Arguments:
    """The settings of plugin `name`, one of `PLUGIN_NAMES`. Raises `ArgumentError`."""
    values: dict[str, Any] = {}
    items = iter(enumerate(args))
    for index, item in items:
        if item in ("", "--"):
            continue
        found = _FLAG.fullmatch(item)
        if found is None:
            raise ArgumentError(index, "must be a flag, written --name=value")
        flag, text = found.groups()
        field = _FLAGS[name].get(flag)
        if field is None:
            raise ArgumentError(index, _unknown(name, flag))
        if text is None:
            text = "true" if field.type is bool else next(items, (index, None))[1]
        try:
            values[field.name] = _value(field.type, text)
        except ValueError as error:
            raise ArgumentError(index, f"--{flag} {error}") from None
    return ARGUMENT_TYPES[name](**values)


def _unknown(name: str, flag: str) -> str:
    known = list(_FLAGS[name])
    if not known:
        return f"plugin {name} takes no arguments"
    hint = did_you_mean(flag, known, "--{}".format) or f"; it takes --{', --'.join(known)}"
    return f"plugin {name} has no flag --{flag}{hint}"


def _value(kind: Any, text: str | None) -> bool | int | str:
    if text is None or (not text and kind is str):
        raise ValueError("needs a value")
    if kind is bool:
        if (value := parse_bool(text)) is None:
            raise ValueError("must be true or false")
        return value
    if kind not in (int, Port):
        return text
    number = _integer(text)
    if kind is Port and not 0 < number < 2**16:
        raise ValueError("must be a port from 1 to 65535")
    return number


def _integer(text: str) -> int:
    """As Go reads it: a leading 0 means octal."""
    if len(text) <= 20 and _INTEGER.fullmatch(text):
        try:
            return int(text, 8 if re.match(r"[+-]?0[0-7_]", text) else 0)
        except ValueError:
            pass
    raise ValueError("must be a whole number")
