"""The Job that the options of `run` make."""

import re
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from admission.job_rules import spec_problems
from pyroclast.api import arrays
from pyroclast.api.job import Job
from pyroclast.api.meta import parse
from pyroclast.api.run_times import declared_run_time
from pyroclast.client.errors import InvalidError
from pyroclast.client.frameworks import LAYOUTS
from pyroclast.client.options import RunOptions
from pyroclast.client.spec import job_manifest
from pyroclast.client.spec_pod import literal


def manifest(command=("python", "train.py"), interactive=False, **options):
    chosen = RunOptions(command=command, **{"image": "python:3.12"} | options)
    return job_manifest(chosen, "vision", list, interactive=interactive)


def pod(job, task=0):
    return job["spec"]["tasks"][task]["template"]["spec"]


def container(job, task=0):
    return pod(job, task)["containers"][0]


def env(job, task=0):
    return {each["name"]: each["value"] for each in container(job, task)["env"]}


def as_kubelet_expands(text):
    return re.sub(r"\$\$|\$\([^)]*\)", lambda found: "$" if found[0] == "$$" else "EXPANDED", text)


@given(st.text("$()a "))
def test_any_text_survives_the_expansion_of_variables(text):
    assert as_kubelet_expands(literal(text)) == text


def test_the_command_and_variables_are_escaped_and_no_shell_is_added():
    job = manifest(["echo", "$(HOME)", "$HOME", "", Path("/a b"), 0.1], env={"A": "$$"})

    assert container(job)["command"] == ["echo", "$$(HOME)", "$HOME", "", "/a b", "0.1"]
    assert env(job)["A"] == "$$$"


def test_a_lone_pod_runs_once_with_room_for_a_real_program_and_sees_no_gpu():
    job = manifest()

    assert list(job["spec"]) == ["tasks"]
    assert pod(job)["restartPolicy"] == "Never"
    assert container(job)["resources"] == {"requests": {"cpu": "1", "memory": "2Gi"}}
    assert pod(job)["volumes"] == [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
    assert env(job) == {"PYTHONUNBUFFERED": "1", "NVIDIA_VISIBLE_DEVICES": "void"}


def test_default_requests_grow_with_the_gpus_and_stated_ones_are_limits():
    job = manifest(gpus=4, cpu="500m")

    assert container(job)["resources"] == {
        "requests": {"cpu": "500m", "memory": "32Gi"},
        "limits": {"cpu": "500m", "nvidia.com/gpu": 4},
    }
    assert "NVIDIA_VISIBLE_DEVICES" not in env(job)


@pytest.mark.parametrize("typed", ["16G", "16Gi", "16GB", "16 GiB", "16g", "16384M", "16384m"])
def test_memory_is_read_as_people_type_it(typed):
    assert container(manifest(memory=typed))["resources"]["limits"] == {"memory": "16Gi"}


@pytest.mark.parametrize("framework", [None, *LAYOUTS])
@pytest.mark.parametrize("time", ["90", "1:30:00", "1h30m", timedelta(minutes=90)])
def test_the_time_limit_is_enforced_and_lets_the_job_backfill(time, framework):
    spec = parse(manifest(time=time, nodes=2, framework=framework), Job).spec

    assert declared_run_time(spec)[1] == 5400


def test_a_variable_without_a_value_is_taken_from_here(monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")

    found = env(manifest(env=["TOKEN", "A=b=c", "EMPTY=", "PYTHONUNBUFFERED="]))

    assert found.items() >= {"TOKEN": "s3cret", "A": "b=c", "EMPTY": ""}.items()
    assert found["PYTHONUNBUFFERED"] == ""


def test_a_claim_that_is_mounted_twice_is_one_volume():
    job = manifest(volumes=["data:/in:ro", "pvc/data:/out/", "secret/keys:/keys"])

    assert pod(job)["volumes"][:2] == [
        {"name": "volume-0", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "volume-1", "secret": {"secretName": "keys"}},
    ]
    assert container(job)["volumeMounts"][:2] == [
        {"name": "volume-0", "mountPath": "/in", "readOnly": True},
        {"name": "volume-0", "mountPath": "/out"},
    ]


@pytest.mark.parametrize(
    ("command", "stem"),
    [
        (["python", "-u", "src/Train_Model.py"], "train-model"),
        (["/usr/bin/nvidia-smi"], "nvidia-smi"),
        (["./7z"], "z"),
        (["\u8a13\u7df4"], "job"),
        (["a" * 19 + "_" + "b" * 80], "a" * 19),
    ],
)
@pytest.mark.parametrize("framework", [None, *LAYOUTS])
def test_a_generated_name_tells_the_program_and_fits_any_job(command, stem, framework):
    job = parse(manifest(command, nodes=9999, framework=framework, array="999999999"), Job)
    job.spec.queue = "default"

    assert re.fullmatch(f"{stem}-[a-z0-9]{{5}}", job.metadata.name)
    assert list(spec_problems(job.spec, arrays.trial_name(job.metadata.name, 999999999))) == []


@pytest.mark.parametrize(
    ("array", "text"), [("0-199%8", "0-199%8"), (range(200), "0-199"), (range(9, 0, -2), "1-9:2")]
)
def test_an_array_is_an_annotation(array, text):
    assert manifest(array=array)["metadata"]["annotations"][arrays.ARRAY] == text


def test_only_mpi_has_a_pod_beyond_its_nodes_and_that_one_takes_no_gpu():
    jobs = {name: manifest(nodes=3, gpus=2, framework=name) for name in (None, *LAYOUTS)}
    pods = {name: parse(job, Job).spec.total_replicas for name, job in jobs.items()}

    assert pods == {None: 3, "pytorch": 3, "tensorflow": 3, "ray": 3, "mpi": 4}
    assert "limits" not in container(jobs["mpi"])["resources"]
    assert env(jobs["mpi"])["OMPI_MCA_orte_set_default_slots"] == "2"
    assert env(jobs["pytorch"], 1)["PET_NPROC_PER_NODE"] == "2"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"command": "python train.py"}, "list of words"),
        ({"command": []}, "is missing"),
        ({"command": ["python train.py"]}, "sh -c"),
        ({"command": ["echo", None]}, "not NoneType"),
        ({"command": ["echo", "\udcff"]}, "UTF-8"),
        ({"image": ""}, "not the name of an image"),
        ({"image": "Python:3"}, "lower case"),
        ({"name": "My_Job"}, "lower-case"),
        ({"name": "a" * 57}, "at most 56"),
        ({"name": "a" * 53, "array": "0-199"}, "at most 52"),
        ({"name": "a" * 55, "framework": "ray"}, "at most 54"),
        ({"queue": ""}, "not the name of a queue"),
        ({"memory": "16"}, "needs a unit, as in 16G"),
        ({"memory": 16}, "needs a unit"),
        ({"memory": "0G"}, "not a size"),
        ({"gpu_memory": "8"}, "needs a unit"),
        ({"gpu_memory": "8G", "gpus": 0}, "0 GPUs"),
        ({"gpu_type": " , "}, "is empty"),
        ({"gpus": 1.5}, "neither whole"),
        ({"gpus": 0.001}, "from 0.01"),
        ({"gpus": -1}, "not a number"),
        ({"gpus": float("nan")}, "not a number"),
        ({"gpus": "a100:2"}, "an option of its own"),
        ({"cpu": "4G"}, "not a number of CPUs"),
        ({"cpu": 0}, "not a number of CPUs"),
        ({"time": 90}, "needs a unit"),
        ({"time": "0"}, "leave it out"),
        ({"time": "soon"}, "not a time"),
        ({"env": ["NOT_SET_ANYWHERE"]}, "not set here"),
        ({"env": ["A B=1"]}, "not the name of a variable"),
        ({"volumes": ["/home/me:/data"]}, "this machine"),
        ({"volumes": ["data"]}, "CLAIM:/PATH"),
        ({"volumes": ["a:/data", "b:/data/"]}, "two volumes"),
        ({"workdir": "src"}, "absolute"),
        ({"labels": ["sweep"]}, "KEY=VALUE"),
        ({"nodes": 0}, "from 1"),
        ({"nodes": "2"}, "whole number"),
        ({"framework": "torch"}, "pytorch"),
        ({"array": "0-9%0"}, "at least 1"),
        ({"array": 10}, "must be a range"),
        ({"array": range(0)}, "empty"),
    ],
    ids=str,
)
def test_a_bad_option_is_named(options, said):
    with pytest.raises(InvalidError, match=re.escape(said)) as raised:
        manifest(**options)

    assert raised.value.field == next(iter(options))
