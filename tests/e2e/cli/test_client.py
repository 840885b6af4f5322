"""The Python client, as a script or a notebook uses it."""

import asyncio
import json
import signal
import threading
from datetime import date, timedelta

import numpy
import psutil
import pytest
import yaml

from pyroclast.api.job import JOBS
from pyroclast.client import (
    AlreadyExistsError,
    Client,
    ConfigError,
    InvalidError,
    JobFailedError,
    KubeError,
    LogError,
    NotFoundError,
    WaitTimeoutError,
)
from tests.e2e.harness import builders, versions


def test_a_job_through_its_life_inside_a_running_event_loop(cluster, client, capfd):
    async def notebook():
        job = client.submit(builders.job("j", builders.task(cpu=2), maxRetry=1))
        with pytest.raises(WaitTimeoutError, match="job j is still Pending"):
            job.wait(timedelta(milliseconds=100))
        cluster.eventually(lambda: job.why().reason)
        assert str(job.why()).startswith(f"Job {cluster.namespace}/j waits")

        cluster.add_node()
        assert job.wait(60, until="Running").phase == "Running"
        job.suspend()
        with pytest.raises(JobFailedError, match="job j is Aborted"):
            job.wait("1m")
        job.resume()
        job.wait(60, until="Running")
        cluster.finish("j-main-0", exit_code=7)
        with pytest.raises(JobFailedError) as raised:
            job.wait(60)
        assert (raised.value.job.phase, raised.value.job.exit_code) == ("Failed", 7)
        assert [attempt.reason for attempt in job.attempts()] == ["Suspended", "Error"]
        assert (job.delete(), job.delete()) == (True, False)

    asyncio.run(notebook())
    assert capfd.readouterr() == ("", "")


def test_a_handle_keeps_to_its_own_job(cluster, client):
    first = client.submit(builders.job("j"))
    client.job("j").delete()
    second = client.submit(builders.job("j"))
    with pytest.raises(JobFailedError, match="job j was deleted") as raised:
        first.wait(60)
    assert raised.value.deleted
    for verb in (first.suspend, first.logs, first.why, first.attempts):
        with pytest.raises(NotFoundError):
            verb()
    assert not first.delete()
    assert second.info().uid == cluster.get(JOBS, "j").metadata.uid


def test_wait_tells_how_a_job_ended_that_is_already_gone(cluster, client):
    cluster.add_node()
    good, bad = (
        client.submit(builders.job(name, ttlSecondsAfterFinished=0)) for name in ("good", "bad")
    )
    cluster.finish("good-main-0")
    cluster.finish("bad-main-0", exit_code=3)
    cluster.eventually(client.jobs, [])
    assert good.wait().phase == "Completed"
    with pytest.raises(JobFailedError, match="job bad is Failed") as raised:
        bad.wait()
    assert (raised.value.deleted, raised.value.job.exit_code) == (False, 3)


def test_ctrl_c_ends_a_wait_and_closing_leaves_nothing_behind(cluster, kubeconfig):
    def sockets():
        return {each.laddr for each in psutil.Process().net_connections()}

    def interrupt():
        cluster.eventually(watching.is_set)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before, watching = sockets(), threading.Event()
    with Client(kubeconfig) as client:
        job = client.submit(builders.job("j"))
        respond = client._cluster.client.respond

        def noting(call, **options):
            response = respond(call, **options)
            if "watch" in call.query:
                watching.set()
            return response

        client._cluster.client.respond = noting
        thread = threading.Thread(target=interrupt)
        thread.start()
        with pytest.raises(KeyboardInterrupt):
            job.wait(60)
        thread.join()
    assert sockets() <= before


def test_a_manifest_as_a_dict_a_text_or_a_path(cluster, client, tmp_path):
    body, path = builders.job("j"), tmp_path / "job.yaml"
    path.write_text(yaml.safe_dump(body), encoding="utf-16")
    for manifest in (body, yaml.safe_dump(body), json.dumps(body), path, str(path)):
        checked = client.submit(manifest, dry_run=True)
        assert checked.last_seen.manifest["spec"]["queue"] == "default"
    assert (body, client.jobs()) == (builders.job("j"), [])
    with pytest.raises(KubeError, match="was a dry run"):
        checked.wait()

    heard = []
    with Client(on_warning=heard.append) as listening:
        job = listening.submit(builders.job("j", minAvailble=1))
    if versions.has(cluster.sandbox, "field validation"):
        assert list(job.warnings) == heard == ['unknown field "spec.minAvailble"']
    with pytest.raises(AlreadyExistsError):
        client.submit(body)


def test_wrong_input_names_its_field(cluster, client, tmp_path):
    elsewhere = builders.job("j")
    elsewhere["metadata"]["namespace"] = "other"
    job = client.submit(builders.job("kept"))
    for field, call in {
        "spec.queue": lambda: client.submit(builders.job("j", queue="absent")),
        "spec.maxRetry": lambda: client.submit(builders.job("j", maxRetry="many")),
        "spec.tasks[0].replicas": lambda: client.submit(builders.job("j", builders.task("a", -1))),
        "metadata.labels": lambda: client.submit(builders.job("j", labels=["seed"])),
        "metadata.labels[seed]": lambda: client.submit(builders.job("j", labels={"seed": 1})),
        "metadata.labels.day": lambda: client.submit(builders.job("j", labels={"day": date.min})),
        "metadata.name": lambda: client.submit({"spec": {}}),
        "metadata.namespace": lambda: Client(namespace="default").submit(elsewhere),
        "kind": lambda: client.submit(builders.pod("p")),
        "manifest": lambda: client.submit(tmp_path / "absent.yaml"),
        "namespace": lambda: Client(namespace="No Good"),
        "name": lambda: client.job("a/b"),
        "labels": lambda: client.jobs(labels="a in b"),
        "timeout": lambda: job.wait("soon"),
        "until": lambda: job.wait(until="Done"),
        "task": lambda: job.logs(task="wrker"),
        "month": lambda: client.usage("December"),
        "by": lambda: client.usage(by="team"),
    }.items():
        with pytest.raises(InvalidError) as raised:
            call()
        # The API server of Kubernetes 1.23 leaves a list's index out of the path.
        assert raised.value.field in (field, field.replace("[0]", "")), raised.value
    assert [each.name for each in client.jobs()] == ["kept"]
    with pytest.raises(ConfigError, match="no such file"):
        Client(tmp_path / "absent", namespace="default")


def test_arguments_of_the_wrong_type_are_named(client):
    job = client.submit(builders.job("j", builders.task(replicas=numpy.int64(2))))
    assert [each.name for each in client.jobs(labels=None, queue=None, submitter=None)] == ["j"]
    with pytest.raises(WaitTimeoutError):
        job.wait(numpy.float32(0))
    with pytest.raises(LogError):
        job.logs(index=numpy.int64(1), task=None)
    for call, wrong in [
        (Client, {"on_warning": "print"}),
        (client.submit, {"manifest": "a\0b"}),
        (client.submit, {"manifest": "~no-such-user/job.yaml"}),
        (client.jobs, {"queue": client.queues()[0]}),
        (client.jobs, {"submitter": ["ada"]}),
        (client.jobs, {"labels": {"team": None}}),
        (client.usage, {"month": date.min}),
        (client.usage, {"by": [3]}),
        (job.wait, {"timeout": True}),
        (job.logs, {"task": 3}),
        (job.logs, {"index": "1"}),
        (job.logs, {"tail": True}),
        (job.logs, {"container": ["main"]}),
    ]:
        with pytest.raises(InvalidError) as raised:
            call(**wrong)
        assert [raised.value.field] == list(wrong)
