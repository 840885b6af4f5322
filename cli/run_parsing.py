"""Reads the flags of `pyroclast run` as people who know `srun` or `kubectl run` type them."""

import re
from typing import Any

from typer.core import TyperCommand

from cli.common import CliError

_ADVICE = {
    "-p --partition": "use --queue",
    "--qos": "use --priority",
    "--job-name": "use --name",
    "--gres": "use --gpus and --gpu-type",
    "--gpus-per-node --gpus-per-task": "use --gpus, which is for each pod",
    "--mem": "use --memory",
    "--cpus --cpus-per-task": "use --cpu",
    "--ntasks": "use --nodes",
    "--export": "use --env",
    "-D --chdir": "use --workdir",
    "--container-image": "use --image",
    "--pty": "use -it",
    "--labels": "use --label",
    "--rm": "leave it out: the Job of -it is deleted when you leave",
    "--restart": "leave it out: a command that fails is not run again",
    "--command": "leave it out: the command always replaces the image's entry point",
    "-o --output": "the command's output, or the YAML of --dry-run, goes to standard output",
}
_INSTEAD = {flag: advice for flags, advice in _ADVICE.items() for flag in flags.split()}


class RunCommand(TyperCommand):
    """As with srun, the first word that is no option begins the command, even without `--`."""

    allow_interspersed_args = False

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with_value = {
            flag
            for each in self.params
            if each.param_type_name == "option" and not getattr(each, "is_flag", False)
            for flag in each.opts
        }
        flags, rest = [], list(args)
        while rest and rest[0].startswith("-") and rest[0] != "--":
            word = rest.pop(0)
            flag, equals, value = word.partition("=")
            if flag in _INSTEAD:
                raise CliError(f"there is no option {flag}; {_INSTEAD[flag]}")
            if equals and flag in with_value:
                flags += [flag, value]  # Click would keep the = of `-n=vision`.
            else:
                flags += [word, rest.pop(0)] if word in with_value and rest else [word]
        late = any(re.match("--image(=|$)", word) for word in rest)
        if late and rest[0] != "--" and not {"--image", "--help", "-h"} & set(flags):
            problem = f"the command begins at {rest[0][:80]!r}, and options must come before it"
            raise CliError(f"{problem}; a Job's name is given with --name")
        return super().parse_args(ctx, [*flags, *rest])
