"""A Job's history, from what a real kubelet says of real containers."""

from pyroclast.api.attempts import read_history
from pyroclast.api.job import JOBS
from sandbox import launch
from tests.e2e.harness.builders import job, task
from tests.node.steps import real_node

SCRIPTS = {
    "exits": ("echo no data >/dev/termination-log; exit 137", {}),
    "grows": ("x=a; while true; do x=$x$x; done", {"limits": {"memory": "32Mi"}}),
    "overruns": ("sleep 600", {"activeDeadlineSeconds": 5, "terminationGracePeriodSeconds": 1}),
}


def test_an_exit_code_a_memory_limit_and_a_deadline_read_differently(tmp_path):
    with real_node(tmp_path, launch.Options(nodes=0, real_node=True)) as node:
        for name, (script, options) in SCRIPTS.items():
            main = task(**options)
            container = main["template"]["spec"]["containers"][0]
            container |= {"command": ["sh", "-c", script], "imagePullPolicy": "Never"}
            body = job(name, main)
            body["metadata"]["namespace"] = "default"
            node.client.create(JOBS, body)

        def jobs():
            return node.client.list(JOBS, "default")

        node.eventually(lambda: [each.phase for each in jobs()], ["Failed"] * 3)
        ends = [(job.status.state.reason, *read_history(job.status).attempts) for job in jobs()]

    assert [(state, attempt.reason) for state, attempt in ends] == [
        ("PodsFailed", "Error"),
        ("PodsFailed", "OOMKilled"),
        ("DeadlineExceeded", "DeadlineExceeded"),
    ]
    assert (ends[0][1].exit_code, ends[0][1].message) == (137, "no data\n")
