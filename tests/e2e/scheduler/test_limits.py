"""GPU quotas and per-user limits, for real users, on all three kinds of GPU node."""

import json

from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.job import JOBS
from pyroclast.api.policy import GPU_QUOTA, PER_USER
from pyroclast.api.queue import QUEUES, Use
from pyroclast.api.scheduler_state import USERS, decode_records
from pyroclast.api.waits import Cause
from pyroclast.gpus.annotations import HAMI
from tests.e2e.harness.builders import job, task, vgpu
from tests.e2e.harness.people import Person
from tests.e2e.scheduler.looking import await_cause, running


def test_quotas_and_personal_limits_hold_on_vgpu_hami_and_plain_nodes(cluster, tmp_path):
    for name, protocol in (("H100", "volcano"), ("A10", "hami"), ("T4", "nvidia")):
        cluster.add_node(name.lower(), cards=4, card_type=f"NVIDIA {name}", protocol=protocol)
    policy = {GPU_QUOTA: "H100=1,A10=1.5,T4=2", PER_USER: "gpus=3,running=2"}
    queue = cluster.add_queue("limited", annotations=policy).metadata.name
    ada, bo = (Person(cluster, tmp_path, name) for name in ("ada", "bo"))

    def submit(person, name, pods, limits):
        person.create(JOBS, job(name, task(replicas=pods, limits=limits), queue=queue))

    submit(ada, "halves", 2, vgpu(8192))
    submit(ada, "hami", 1, {HAMI.number: 1, HAMI.memory: 8192})
    submit(bo, "spans", 3, {HAMI.number: 1})
    started = {"halves": 2, "hami": 1, "spans": 3}
    cluster.eventually(lambda: running(cluster), started)
    assert sorted(pod.spec.node_name for pod in cluster.pods("spans")) == ["a10", "t4", "t4"]

    submit(ada, "third", 1, {})
    submit(bo, "huge", 4, {HAMI.number: 1})
    cluster.create(job("slice", task(limits=vgpu(4096)), queue=queue))
    assert "allows each user 2 running jobs" in await_cause(cluster, "third", Cause.USER_LIMIT)
    assert "3 GPUs, and it needs 4" in await_cause(cluster, "huge", Cause.OVER_USER_LIMIT)
    said = await_cause(cluster, "slice", Cause.GPU_QUOTA)
    assert "quota of 1 H100 GPU; 1 is taken, and it needs 0.25." in said
    (answer,) = json.loads(ada.run("why", "third", "-o", "json").out)["answers"]
    assert answer["wait"]["cause"] == Cause.USER_LIMIT
    assert len(cluster.pods()) == sum(started.values())

    use = Use({"H100": 1, "A10": 1.5, "T4": 2, "gpus": 4.5}, {"gpus": 3, "running": 2})
    cluster.eventually(lambda: cluster.get(QUEUES, queue).status.use, use)
    cluster.eventually(lambda: cluster.get(QUEUES, "root").status.use, Use({"gpus": 4.5}))
    gauge = f'pyroclast_queue_gpu_quota_used{{model="A10",queue_name="{queue}"}} 1.5'
    cluster.eventually(lambda: gauge in cluster.metrics("scheduler"))

    def stored_users():
        state = cluster.client.get(CONFIG_MAPS, "volcano-system", "volcano-scheduler-state")
        return USERS.read(decode_records(state)).get(queue)

    users = {"ada": {"gpus": 1.5, "running": 2}, "bo": {"gpus": 3, "running": 1}}
    cluster.eventually(stored_users, users)

    for pod in cluster.pods("halves"):
        cluster.finish(pod)
    cluster.eventually(lambda: running(cluster), {"hami": 1, "spans": 3, "third": 1, "slice": 1})
    cluster.annotate(QUEUES, queue, {GPU_QUOTA: None, PER_USER: None})
    cluster.eventually(lambda: running(cluster).get("huge"), 4)
    cluster.eventually(lambda: cluster.get(QUEUES, queue).status.use, Use({"gpus": 7.75}))
