"""Errors, exit codes and flags: all that needs no cluster."""

import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from cli import running
from cli.common import CliError
from cli.main import PROGRAMS
from pyroclast import __version__
from pyroclast.kube.errors import UnreachableError
from tests.cli.invoke import invoke

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.delenv("PYROCLAST_TRACEBACK", raising=False)


def raising(error):
    app = typer.Typer()

    @app.command()
    def fail():
        raise error

    return app


@pytest.mark.parametrize(
    ("error", "code", "line"),
    [
        (CliError("two\n  lines \x1b[2J[red]"), 255, "Error: two lines \\x1b[2J[red]\n"),
        (UnreachableError("no answer"), 255, "Error: no answer\n"),
        (PermissionError(13, "Permission denied", "x"), 255, "Error: x: Permission denied\n"),
        (
            UnicodeEncodeError("utf-8", "\udcff", 0, 1, ""),
            255,
            "Error: '\\udcff' is not valid UTF-8 text\n",
        ),
        (KeyboardInterrupt(), 130, ""),
        (typer.Exit(3), 3, ""),
    ],
)
def test_a_failure_is_one_line_and_a_code(capsys, error, code, line):
    assert running.run(raising(error), "test", []) == code
    assert capsys.readouterr() == ("", line)


def test_a_bug_is_one_line_unless_the_traceback_is_wanted(capsys, monkeypatch):
    assert running.run(raising(KeyError("x")), "test", []) == 255
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Error: unexpected KeyError at test_running.py:")
    monkeypatch.setenv("PYROCLAST_TRACEBACK", "1")
    with pytest.raises(KeyError):
        running.run(raising(KeyError("x")), "test", [])


@pytest.mark.parametrize("args", [["version"], ["--help"]], ids=["on exit", "while printing"])
def test_a_closed_pipe_ends_quietly(args):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "cli", *args]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, cwd=ROOT)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_starting_imports_nothing_heavy():
    heavy = "{'aiohttp', 'cryptography', 'flask', 'kubernetes', 'numpy', 'rattler', 'rich'}"
    script = f"import sys, cli.main; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT) == b"[]\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("vcctl job list", "no such file; set KUBECONFIG"),
        ("vcctl job lst", "Did you mean 'list'"),
        ("vcctl job list --nope", "No such option"),
        ("vcctl job list -o xml", "--output"),
        ("vcctl job view", "name the Job with --name"),
        ("vcctl job delete a -N=b", "two names were given: 'a' and --name 'b'"),
        ("vcctl job delete ..", "'..' is not a valid name"),
        ("vcctl pod list -j a,b", "--job: 'a,b' is not a valid name"),
        ("vcctl job run", "the Job needs a --name"),
        ("vcctl job run -N a -r -1", "--replicas"),
        ("vcctl job run -N a -R cpu", "--requests: 'cpu' is not resource=quantity"),
        ("vcctl job run -N a -R cpu=1,cpu=2", "--requests: cpu is given twice"),
        ("vcctl job run -N a -L memory=1GB", "--limits: memory: '1GB' is not a quantity"),
        ("vcctl job run -f absent.yaml", "cannot read absent.yaml: No such file"),
        ("vcctl job run -f .", "cannot read .: Is a directory"),
        ("vcctl job run -f -", "standard input holds no objects"),
        ("vcctl queue operate -n a -a update", "update needs a --weight"),
        ("vcctl queue operate -n a -a drain", "--action"),
        ("vcctl jobflow delete -N a -f b", "a name or --file, not both"),
        ("pyroclast job wait a --timeout soon", "--timeout: 'soon' is not a duration"),
        ("pyroclast job wait a --timeout -1s", "cannot be negative"),
        ('vsub -n a -c "echo \'a"', "--command: no closing quotation"),
        ("vcancel", "name the Job"),
    ],
)
def test_bad_arguments(command, message):
    assert message in invoke(*shlex.split(command)).error


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: Job\nkind: Job", "line 2: the key 'kind' appears twice"),
        ("apiVersion: batch/v1\nkind: Job", "object 1: expected batch.volcano.sh/v1alpha1 Job"),
        ("metadata: {name: a}\n---\nkind: Queue", "object 2: expected"),
        ("metadata: a", "object 1: metadata.name is missing"),
        ("metadata: {name: 2026}", "object 1: metadata.name must be text"),
        ("metadata: {name: a, namespace: b}", "object 1: metadata.namespace is 'b', but"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_sent(text, message):
    result = invoke("vcctl", "job", "run", "-f", "-", "-n", "a", stdin=text.encode())
    assert result.error.startswith(f"standard input: {message}")


def test_a_server_that_does_not_answer(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        (tmp_path / "config").write_text(
            "current-context: a\ncontexts: [{name: a, context: {cluster: a}}]\n"
            f"clusters: [{{name: a, cluster: {{server: 'https://{address}'}}}}]"
        )
        result = invoke("vcctl", "queue", "list", "-k", tmp_path / "config", "-s", address)
    assert result.error.startswith(f"no answer from https://{address}")


VOLCANO_FLAGS = {
    "vcctl job run": "N:name n:namespace i:image m:min r:replicas R:requests L:limits"
    " S:scheduler f:filename",
    "vcctl job list": "n:namespace :all-namespaces q:queue S:scheduler :selector",
    **{
        f"vcctl job {verb}": "N:name n:namespace"
        for verb in ("view", "delete", "suspend", "resume")
    },
    "vcctl queue create": "n:name w:weight S:state",
    "vcctl queue get": "n:name",
    "vcctl queue delete": "n:name",
    "vcctl queue list": "",
    "vcctl queue operate": "n:name a:action w:weight",
    "vcctl pod list": "n:namespace :all-namespaces j:job q:queue",
    **{
        f"vcctl {kind} {verb}": flags
        for kind in ("jobflow", "jobtemplate")
        for verb, flags in {
            "create": "f:file",
            "list": "n:namespace :all-namespaces",
            "get": "N:name n:namespace",
            "describe": "N:name n:namespace o:format",
            "delete": "N:name n:namespace f:file",
        }.items()
    },
    "vsub": "n:name N:namespace i:image m:min r:replicas R:requests L:limits S:scheduler c:command",
    "vjobs": "n:name N:namespace S:scheduler :all-namespaces :selector",
    "vqueues": "n:name",
    **dict.fromkeys(("vcancel", "vsuspend", "vresume"), "n:name N:namespace"),
}


def test_every_command_takes_volcanos_flags():
    trees = {program: typer.main.get_command(app) for program, app in PROGRAMS.items()}
    for line, flags in VOLCANO_FLAGS.items():
        program, *words = line.split()
        for command in (trees[program], trees["pyroclast"]) if words else (trees[program],):
            for word in words:
                command = command.commands[word]
            for flag in f"{flags} s:master k:kubeconfig".split():
                short, long = flag.split(":")
                wanted = {f"--{long}", f"-{short}"} - {"-"}
                assert any(wanted <= set(each.opts) for each in command.params), (line, flag)


@pytest.mark.parametrize(
    "line",
    [
        "-v 3 version",
        "version -v=3 --v 4 -v5",
        "--vmodule a=1 version --log-flush-frequency 5s --vmodule=b=2",
    ],
)
def test_volcanos_logging_flags_are_accepted_anywhere(line):
    assert invoke("vcctl", *line.split()) == invoke("vcctl", "version")


def test_a_value_that_looks_like_a_logging_flag_stays():
    args = ["--selector", "-v", "-n", "team", "--command", "grep -v 3"]
    assert running.without_log_flags(args) == args


def test_version():
    assert invoke("pyroclast", "--version").out == f"pyroclast {__version__}\n"
    assert f"API Version: v1alpha1\nVersion: {__version__}\n" in invoke("vcctl", "version").out


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "powershell"])
def test_completion_scripts(shell):
    assert "_VCCTL_COMPLETE" in invoke("vcctl", "completion", shell).out


@pytest.mark.parametrize("command", ["pyroclast", "pyroclast job logs", "vcctl job run", "vjobs"])
def test_the_help_shows_no_value_after_a_switch(command):
    shown = invoke(*command.split(), "--help").out
    assert "--help" in shown
    assert "bool" not in shown
