"""GPU quotas and per-user limits in the simulator."""

from pyroclast.api.policy import GPU_QUOTA, PER_USER
from pyroclast.api.submitter import USER
from simulator.run import simulate
from tests.simulator.runs import FOUR_CPUS, job, queue, run, traced, work

NODES = "node,cpu,memory,gpus,gpu_memory,gpu_model\nh,32,64Gi,4,80Gi,H100\na,32,64Gi,4,24Gi,A10\n"


def limited(annotations):
    body = queue("team")
    body["metadata"]["annotations"] = annotations
    return body


def test_a_trace_names_users_and_runs_within_their_limits_and_the_quota():
    rows = [("a1", "Ada L"), ("a2", "Ada L"), ("b", "bo"), ("c", "")]
    jobs = "job,user,duration,queue,gpus\n" + "".join(f"{n},{u},100,team,1\n" for n, u in rows)
    policy = {GPU_QUOTA: "H100=1,A10=2", PER_USER: "running=1"}
    result = simulate(traced(NODES, jobs + "d,dee,100,team,1\n", bodies=[limited(policy)]))
    late = {each.name: each.reason.cause for each in result.jobs if each.waited > 50}
    assert late == {"a2": "UserLimit", "d": "GpuModelQuota"}


def test_a_jobs_annotation_gives_its_user():
    jobs = [job(name, run_for="100s", spec={"queue": "team"}) for name in ("a1", "a2", "b1")]
    for each in jobs:
        each["metadata"]["annotations"][USER] = each["metadata"]["name"][0]
    result = run(FOUR_CPUS, limited({PER_USER: "running=1"}), *jobs)
    assert [work(result, name).waited > 50 for name in ("a1", "a2", "b1")] == [False, True, False]
