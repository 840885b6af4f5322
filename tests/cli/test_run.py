"""How `pyroclast run` reads its command line. None of this needs a cluster."""

import pytest
import yaml

from cli import run_session
from pyroclast.client import JobInfo
from tests.cli.invoke import invoke


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))


def run(line):
    return invoke("pyroclast", "run", "--dry-run", "-n", "vision", "--image", "a", *line.split())


@pytest.mark.parametrize("separator", ["--", ""])
def test_the_commands_own_flags_are_left_alone(separator):
    command = "python -h -n=4 -p 1 --all-namespaces=false --preemptible true --help --gpus 2 -- -it"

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
        ("-p batch true", "there is no option -p; use --queue"),
        ("-- --lr 3", "COMMAND: '--lr' is no program"),
        ("TOKEN=s3cret python", "COMMAND: 'TOKEN=...' sets a variable"),
        ("--gpus 0.5 true", "--gpus: needs the cluster: cannot use kubeconfig"),
        ("-t 4:00:00 true", "a time limit is set with --time"),
        ("-it --detach sh", "cannot go with --detach"),
        ("-it -N 2 sh", "cannot go with --nodes"),
    ],
)
def test_an_error_names_the_flag(line, said):
    assert said in run(line).error


def test_short_flags_take_an_equals_sign_and_a_value_may_look_like_a_flag():
    job = yaml.safe_load(run("-n=audio -q=short -e=A=-p --workdir /-p=1 true").out)

    assert (job["metadata"]["namespace"], job["spec"]["queue"]) == ("audio", "short")
    (container,) = job["spec"]["tasks"][0]["template"]["spec"]["containers"]
    assert {"name": "A", "value": "-p"} in container["env"]


def test_a_name_in_the_place_where_kubectl_has_it_is_explained():
    assert "--name" in invoke("pyroclast", "run", "web", "--image=a", "--", "true").error


def test_a_dry_run_needs_no_cluster_and_says_what_it_assumes():
    done = invoke("pyroclast", "run", "--dry-run", "--image", "a", "--gpus", "2", "true")

    assert (done.code, "nvidia.com/gpu: 2" in done.out, "namespace" in done.out) == (0, True, False)
    assert done.err.startswith("Warning: the GPUs are asked of NVIDIA's own device plugin")


def test_a_suspended_session_is_not_said_to_be_resumable():
    job = JobInfo(b'{"status": {"state": {"phase": "Aborted"}}}')

    assert run_session._early_end(job) == (255, "was suspended, which ends a session")
