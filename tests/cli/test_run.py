"""How `pyroclast run` reads its command line. None of this needs a cluster."""

import pytest
import yaml

from tests.cli.invoke import invoke


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))


def run(line):
    return invoke("pyroclast", "run", "--dry-run", "-n", "vision", "--image", "a", *line.split())


@pytest.mark.parametrize("separator", ["--", ""])
def test_the_commands_own_flags_are_left_alone(separator):
    command = "python -n=4 --all-namespaces=false --preemptible true --help --gpus 2 -- -it"

    job = yaml.safe_load(run(f"--name train {separator} {command}").out)

    assert (job["metadata"]["name"], job["metadata"]["namespace"]) == ("train", "vision")
    (container,) = job["spec"]["tasks"][0]["template"]["spec"]["containers"]
    assert container["command"] == command.split()


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("", "COMMAND"),
        ("--gpu-memory 8 true", "--gpu-memory: 8 needs a unit"),
        ("--volume data true", "--volume: "),
        ("--label a true", "--label: "),
        ("--array 5-1 true", "--array: "),
        ("--mem 4G true", "--memory"),
        ("-t 4:00:00 true", "a time limit is set with --time"),
        ("-it --detach sh", "cannot go with --detach"),
        ("-it -N 2 sh", "cannot go with --nodes"),
    ],
)
def test_an_error_names_the_flag(line, said):
    assert said in run(line).error
