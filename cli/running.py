"""Runs a command tree, and turns whatever goes wrong into one line and an exit code."""

import io
import os
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

from cli.common import FAILURE, CliError, warn
from pyroclast.kube.errors import KubeError

INTERRUPTED = 130
PIPE_CLOSED = 141
_SWITCH = re.compile(r"(--all-namespaces)=(true|false)")
_PREEMPTIBLE = re.compile(r"--preemptible=((?i:true|false))")
_LOG_FLAG = re.compile(r"-v=?[0-9]+|--v=[0-9]+|--(vmodule|log-flush-frequency)=.*")


def run(app: typer.Typer, program: str, args: Sequence[str], home: str | None = None) -> int:
    """The exit code. `home` is the namespace to assume instead of the kubeconfig context's."""
    try:
        return _invoke(app, program, list(_go_style(list(args))), home)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except Exception as error:
        if os.environ.get("PYROCLAST_TRACEBACK"):
            raise
        warn(_message(error), "Error")
        return FAILURE


def _invoke(app: typer.Typer, program: str, args: list[str], home: str | None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A legacy console cannot draw every character.
    command = typer.main.get_command(app)
    settings: dict[str, Any] = {"obj": {"home": home}, "help_option_names": ["--help", "-h"]}
    _hide_switch_types(command, settings)
    try:
        code = command.main(args, program, standalone_mode=False, **settings)
    except typer.TyperException as error:
        if type(error).__name__ != "NoArgsIsHelpError":
            raise
        print(error.format_message())
        code = 0
    except SystemExit as exit_:
        # Typer and Rich exit with 1 on a closed pipe, which `job wait` uses for a failed Job.
        if isinstance(exit_.__context__, BrokenPipeError):
            raise BrokenPipeError from None
        if isinstance(exit_.code, str):
            raise CliError(exit_.code) from None
        code = exit_.code
    sys.stdout.flush()
    return code if isinstance(code, int) else 0


def _hide_switch_types(command: Any, settings: dict[str, Any]) -> None:
    """Typer's help would show `<bool>` after each switch, as if it took a value."""
    for parameter in command.get_params(typer.Context(command, **settings)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for below in getattr(command, "commands", {}).values():
        _hide_switch_types(below, settings)


def _go_style(args: Sequence[str]) -> Iterator[str]:
    """Accept `-n=value` and `--all-namespaces=true`, as Go's flag parsers do.

    `--preemptible` may have a value too, as its annotation does. The command of `run` is left
    alone: it may begin at any word.
    """
    if args[:1] == ["run"]:
        yield from args
        return
    for before, arg, after in zip(["", *args], args, [*args[1:], ""], strict=False):
        if _PREEMPTIBLE.fullmatch(f"{before}={arg}"):
            continue
        if given := _PREEMPTIBLE.fullmatch(arg) or _PREEMPTIBLE.fullmatch(f"{arg}={after}"):
            yield "--preemptible" if given[1].lower() == "true" else "--no-preemptible"
        elif re.match(r"-[A-Za-z]=", arg):
            yield from (arg[:2], arg[3:])
        elif switch := _SWITCH.fullmatch(arg):
            yield from [switch[1]] if switch[2] == "true" else []
        else:
            yield arg


def without_log_flags(args: Sequence[str]) -> list[str]:
    """Volcano's commands take their logging library's flags anywhere. Ours keep no log."""
    kept: list[str] = []
    for arg in args:
        if kept and "=" not in kept[-1] and _LOG_FLAG.fullmatch(f"{kept[-1]}={arg}"):
            kept.pop()
        elif not _LOG_FLAG.fullmatch(arg):
            kept.append(arg)
    return kept


def _message(error: Exception) -> str:
    if isinstance(error, CliError | KubeError):
        return str(error)
    if isinstance(error, typer.TyperException):
        return error.format_message()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, UnicodeEncodeError):
        return f"{error.object[:60]!r} is not valid UTF-8 text"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"unexpected {type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}: {error}"
        " (set PYROCLAST_TRACEBACK=1 for the details)"
    )
