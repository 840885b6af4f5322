"""Types the commands of docs/administrators/teams.md, and compares their output with the page."""

import re
import shlex
from pathlib import Path

from tests.cli.invoke import invoke

PAGE = Path(__file__).parents[3] / "docs/administrators/teams.md"
_ONLY_LOOK = ("why", "usage", "queue get", "queue tree")


def steps():
    """Each command, with the lines that follow it. `...` in those stands for anything."""
    for block in re.findall(r"```console\n(.*?)```", PAGE.read_text(), re.DOTALL):
        for step in block.split("$ ")[1:]:
            command, *shown = step.splitlines()
            yield command, shown


def lacking(printed, shown):
    text = " ".join(printed.split())
    patterns = (".*".join(re.escape(" ".join(p.split())) for p in s.split("...")) for s in shown)
    return [f"{each} in {printed}" for each in patterns if not re.search(each, text)]


def test_the_page_works_from_start_to_end(cluster, tmp_path, monkeypatch):
    (tmp_path / ".sandbox").symlink_to(cluster.sandbox.kubeconfig.parent)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(cluster.sandbox.kubeconfig))
    for command, shown in steps():
        program, *arguments = shlex.split(command)
        if program == "kubectl":
            done = cluster.sandbox.kubectl(*arguments)
            assert done.returncode == 0, done.stderr
            if arguments[:2] == ["create", "namespace"]:
                cluster.adopt_namespace(arguments[2])
            continue

        def run(arguments=arguments, shown=shown):
            done = invoke("pyroclast", *arguments)
            assert (done.code != 0) == any(line.startswith("Error") for line in shown), done
            assert "Warning" not in done.err
            return lacking(done.out + done.err, shown)

        if command.removeprefix("pyroclast ").startswith(_ONLY_LOOK):
            cluster.eventually(run, [])
        else:
            assert run() == []
