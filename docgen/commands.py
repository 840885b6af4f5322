"""Every command and option, from the help texts in `cli/`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from typer.main import get_command

from cli.main import PROGRAMS
from docgen.markdown import code, described, paragraph

_PROCESSES = ("admission", "admission-init", "agent", "agent-scheduler", "controllers", "scheduler")
_SHARED_FROM = 5
"""An option that this many commands have is described at the top of the page."""


class _Option(NamedTuple):
    name: str
    text: str
    """Its flags, description and default."""
    is_argument: bool


class _Command(NamedTuple):
    path: str
    help: str
    options: list[_Option]


def page() -> Iterator[str]:
    trees: dict[str, Any] = {name: get_command(program) for name, program in PROGRAMS.items()}
    main, vcctl = trees.pop("pyroclast"), trees.pop("vcctl")
    sections: dict[str, list[_Command]] = defaultdict(list)
    for command in _commands("", main):
        sections[_section(command)].append(command)
    sections["Volcano's one-word commands"] = [_command(*each) for each in trees.items()]
    shared = _shared(list(chain(*sections.values())))
    yield "# Commands"
    yield paragraph(
        f"""These are the commands of `pyroclast`. `vcctl` has only some of them:
        {code(vcctl.commands)}. Both programs take these options:
        {code(each.name for each in _options("pyroclast", main))}. See also
        [command input and output](command-output.md)."""
    )
    yield "## Shared options"
    yield "Most commands take the options here that apply to them. `--help` lists them all."
    yield "\n".join(paragraph(option.text, "- ") for option in shared)
    first_use = dict.fromkeys(shared, "")
    for heading, commands in sections.items():
        yield f"## {heading}"
        yield "\n".join(_entry(each, first_use) for each in commands)


def _section(command: _Command) -> str:
    group, _, subcommand = command.path.partition(" ")
    if subcommand:
        return f"pyroclast {group}"
    return "The processes" if group in _PROCESSES else "Commands without subcommands"


def _shared(commands: list[_Command]) -> list[_Option]:
    """Of several options with one name, only the commonest is shared."""
    uses = Counter(option for each in commands for option in each.options)
    by_name: dict[str, _Option] = {}
    for option, count in uses.most_common():
        if count >= _SHARED_FROM:
            by_name.setdefault(option.name, option)
    return list(by_name.values())


def _entry(command: _Command, first_use: dict[_Option, str]) -> str:
    """An option is described under the first command that has it. Later ones refer to that."""
    earlier: dict[str, list[str]] = defaultdict(list)
    details = []
    for option in command.options:
        if option not in first_use:
            first_use[option] = command.path
            details.append(paragraph(option.text, "  - "))
        elif first_use[option] and not option.is_argument:
            earlier[first_use[option]].append(option.name)
    usage = " ".join([command.path, *(each.name for each in command.options if each.is_argument)])
    text = f"**`{usage}`**: {command.help}"
    if earlier:
        references = (f"{code(names)} (see `{where}`)" for where, names in earlier.items())
        text += f" It also takes {' and '.join(references)}."
    return "\n".join([paragraph(text, "- "), *details])


def _commands(prefix: str, group: Any) -> Iterator[_Command]:
    for name, child in group.commands.items():
        if hasattr(child, "commands"):
            yield from _commands(f"{prefix}{name} ", child)
        else:
            yield _command(prefix + name, child)


def _command(path: str, command: Any) -> _Command:
    options = [each for each in _options(path, command) if not each.name.endswith("-completion")]
    return _Command(path, described(path, command.help), options)


def _options(path: str, command: Any) -> list[_Option]:
    return [_option(path, each) for each in command.params if not each.hidden]


def _option(path: str, parameter: Any) -> _Option:
    is_argument = parameter.param_type_name == "argument"
    if is_argument:
        flags = [parameter.metavar or parameter.name.upper()]
    else:
        flags = sorted(parameter.opts, key=len, reverse=True) + parameter.secondary_opts
    sentences = [described(f"{path} {flags[0]}", parameter.help)]
    if choices := parameter.type_descriptor.choices:
        sentences.append(f"One of {code(map(str, choices))}.")
    if default := _default(parameter):
        sentences.append(f"Default: {default}.")
    if parameter.envvar:
        sentences.append(f"Variable: `{parameter.envvar}`.")
    if parameter.required and not is_argument:
        sentences.append("Required.")
    first = f"{flags[0]} {parameter.metavar}" if parameter.metavar and not is_argument else flags[0]
    return _Option(flags[0], f"{code([first, *flags[1:]])}: {' '.join(sentences)}", is_argument)


def _default(parameter: Any) -> str:
    if isinstance(shown := parameter.show_default, str):
        return shown if " " in shown else f"`{shown}`"
    if parameter.default is True:
        return "on"
    return f"`{parameter.default}`" if shown and parameter.default else ""
