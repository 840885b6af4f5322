import io
import threading

import pytest

from pyroclast.api.job import JOBS
from pyroclast.client import LogError
from tests.e2e.harness import builders


def test_logs_by_task_and_index(cluster, call, kubelet):
    cluster.create(builders.job("j", builders.task("master"), builders.task("worker", 2)))
    cluster.await_phase(JOBS, "j", "Running")
    kubelet.logs |= {"j-master-0": b"[red]one\nno end", "j-worker-1": "é\n".encode()}

    everything = call("pyroclast job logs j", check=False)
    assert everything.out == "[j-master-0] [red]one\n[j-master-0] no end\n[j-worker-1] é\n"
    assert everything.error.startswith("cannot read the log of j-worker-0: ")

    assert call("pyroclast job logs j -t master").out == "[red]one\nno end"
    assert call("pyroclast job logs j -i 1 --prefix --tail 0 --timestamps").code == 0
    assert kubelet.queries[-1] == {"tailLines": "0", "timestamps": "true"}
    assert "no matching container" in call("pyroclast job logs j -c absent", check=False).error


def test_following_takes_in_later_pods_and_ends_with_the_job(cluster, call, kubelet, background):
    kubelet.logs |= {"j-main-0": b"first\n", "j-main-1": b"late\n"}
    later = kubelet.later["j-main-0"]
    kubelet.later["j-main-1"].put(None)
    cluster.create(builders.job("j"))
    out = io.TextIOWrapper(io.BytesIO())
    following = background(call, "pyroclast job logs j --follow --prefix", out=out)

    cluster.eventually(out.buffer.getvalue, b"[j-main-0] first\n")
    later.put(b"second\n")
    cluster.eventually(lambda: out.buffer.getvalue().endswith(b"second\n"))
    later.put(None)
    grow = [{"op": "replace", "path": "/spec/tasks/0/replicas", "value": 2}]
    cluster.client.patch(JOBS, cluster.get(JOBS, "j"), grow, kind="json")
    cluster.finish("j-main-1")
    cluster.finish("j-main-0")
    assert following.result(60).out == "[j-main-0] first\n[j-main-0] second\n[j-main-1] late\n"


def stamped(second, text):
    return f"2026-01-01T00:00:{second:02}.000000000Z {text}\n".encode()


def test_a_log_that_ends_early_goes_on_where_it_stopped(cluster, client, kubelet):
    kubelet.logs["j-main-0"] = stamped(1, "one") + stamped(2, "two")
    lines = client.submit(builders.job("j")).logs(follow=True)
    assert [next(lines), next(lines)] == ["one\n", "two\n"]

    kubelet.logs["j-main-0"] += stamped(2, "two") + stamped(3, "three")
    kubelet.later["j-main-0"].put(None)
    assert [next(lines), next(lines)] == ["two\n", "three\n"]
    assert kubelet.queries[-1]["sinceTime"] == "2026-01-01T00:00:02Z"
    cluster.finish("j-main-0")
    cluster.await_phase(JOBS, "j", "Completed")
    kubelet.later["j-main-0"].put(None)
    assert list(lines) == []


def test_many_pods_are_followed_by_one_thread_that_ends_with_the_client(cluster, client, kubelet):
    pods = [f"j-main-{index}" for index in range(20)]
    kubelet.logs |= dict.fromkeys(pods, b"\xff\n")
    job = client.submit(builders.job("j", builders.task(replicas=20)))
    lines = job.logs(follow=True)

    def followers():
        return [each for each in threading.enumerate() if each.name == "pyroclast-logs"]

    assert {next(lines) for _ in pods} == {f"[{pod}] \ufffd\n" for pod in pods}
    assert len(followers()) == 1
    client.close()
    assert (followers(), list(lines)) == ([], [])
    for pod in pods:
        kubelet.later[pod].put(None)

    del kubelet.logs["j-main-7"]
    with pytest.raises(LogError, match="cannot read the log of j-main-7") as raised:
        job.logs()
    assert len(raised.value.text.splitlines()) == 19
