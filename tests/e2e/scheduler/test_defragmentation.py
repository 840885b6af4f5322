"""Moving pods on the real control plane: by the action, and by `pyroclast defrag`."""

import json

import yaml

from controllers.workload.owners import Owner
from pyroclast.api import names
from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.job import JOBS
from pyroclast.api.meta import Resource
from pyroclast.api.pod import PODS
from pyroclast.api.scheduler_state import MOVES, config_map_name, decode_records, defrag_requests
from pyroclast.api.waits import Cause
from sandbox.nodes import keys
from tests.cli.invoke import invoke
from tests.e2e.harness.accounts import token_of
from tests.e2e.harness.builders import job, task, template, vgpu
from tests.e2e.scheduler.looking import assert_cards_were_safe, assigned, await_cause
from tests.scheduler.world import conf

DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", Owner)
WHOLE_GPU = vgpu(percent=100, cores=100)
SPREADING = {
    "name": "deviceshare",
    "arguments": {"deviceshare.VGPUEnable": True, "deviceshare.SchedulePolicy": "spread"},
}


def web(cluster):
    pods = cluster.list(PODS, labelSelector="app=web")
    return {p.metadata.name: p for p in pods if p.status.phase == "Running" and not p.terminating}


def sixteen_small_pods_block_a_job(cluster, **options):
    for index in range(2):
        cluster.add_node(f"node-{index}", cards=8)
    labels = {"app": "web"}
    pods = template(
        labels=labels, limits=vgpu(2048), schedulerName="volcano", restartPolicy="Always", **options
    )
    spec = {"replicas": 16, "selector": {"matchLabels": labels}, "template": pods}
    cluster.create({"metadata": {"name": "web"}, "spec": spec}, DEPLOYMENTS)
    cluster.eventually(lambda: len(web(cluster)), 16)
    assert len({assigned(pod)[0][0] for pod in web(cluster).values()}) == 16
    cluster.create(job("train", task(limits=WHOLE_GPU)))
    return web(cluster)


def state(cluster):
    name = config_map_name(names.SCHEDULER_NAME)
    return decode_records(cluster.client.get(CONFIG_MAPS, names.SYSTEM_NAMESPACE, name))


def defrag(cluster, *arguments, kubeconfig=None):
    where = ("-n", cluster.namespace, "-k", kubeconfig or cluster.sandbox.kubeconfig)
    return invoke("pyroclast", "defrag", *where, *arguments)


def test_the_action_moves_one_pod_and_finishes_the_move_after_a_restart(cluster):
    cluster.use_scheduler_conf(conf(SPREADING, actions="consolidate", consolidateAfter="1s"))
    history = cluster.watch(PODS)
    before = sixteen_small_pods_block_a_job(cluster, terminate_for="10m")
    (moved,) = cluster.eventually(lambda: [pod for pod in cluster.pods() if pod.terminating])
    cluster.eventually(
        lambda: "Moved" in [each.reason for each in cluster.events(moved.metadata.name)]
    )
    assert 'pyroclast_moves_total{action="consolidate"} 1.0' in cluster.metrics("scheduler")
    cluster.restart("scheduler")
    cluster.create(job("rival", task("main", 2, limits=vgpu(14336))))
    cluster.await_phase(JOBS, "rival", "Running")
    cluster.finish(moved)
    cluster.await_phase(JOBS, "train", "Running")
    assert assigned(cluster.get(PODS, "train-main-0"))[0][0] == assigned(moved)[0][0]
    cluster.eventually(lambda: len(web(cluster)), 16)
    assert before.keys() - web(cluster).keys() == {moved.metadata.name}
    cluster.eventually(lambda: MOVES.read(state(cluster)), {})
    assert_cards_were_safe(history)
    for name in web(cluster):
        cluster.annotate(PODS, name, {keys.TERMINATE_FOR: None})


def test_defrag_plans_and_only_an_administrator_can_apply(cluster, tmp_path):
    cluster.use_scheduler_conf(conf(SPREADING))
    before = sixteen_small_pods_block_a_job(cluster)
    assert "in its way: pod web-" in await_cause(cluster, "train", Cause.FRAGMENTED)

    plan = defrag(cluster, "--for", "train", "-o", "json")
    (move,) = json.loads(plan.out)["moves"]
    assert plan.code == 0

    cluster.kubectl(
        "create", "rolebinding", "admin", "--clusterrole=admin",
        f"--serviceaccount={cluster.namespace}:default",
    )  # fmt: skip
    config = yaml.safe_load(cluster.sandbox.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": token_of(cluster.sandbox, cluster.namespace)}
    (tmp_path / "tenant").write_text(json.dumps(config))
    refused = defrag(cluster, "--for", "train", "--apply", kubeconfig=tmp_path / "tenant")
    assert refused.code != 0
    assert "nothing was moved" in refused.err
    assert web(cluster).keys() == before.keys()

    done = defrag(cluster, "--for", "job/train", "--apply")
    assert done.code == 0
    assert f"Pod {move['pod']} was replaced by pod web-" in done.out
    assert done.out.endswith("job/train has started.\n")
    cluster.await_phase(JOBS, "train", "Running")
    cluster.eventually(lambda: len(web(cluster)), 16)
    assert len(before.keys() - web(cluster).keys()) == 1
    assert not defrag_requests(state(cluster))
    assert "None of its pods is waiting." in defrag(cluster, "--for", "train").out


def test_a_jobs_pod_that_opts_in_moves_without_setting_off_its_policies(cluster):
    cluster.add_node("large", cpu=4)
    policies = [{"event": "PodEvicted", "action": "AbortJob"}]
    cluster.create(
        job("small", task(cpu=1), annotations={names.MOVABLE: "true"}, policies=policies)
    )
    cluster.await_phase(JOBS, "small", "Running")
    cluster.add_node("spare", cpu=2)
    cluster.create(job("train", task(cpu=4)))
    await_cause(cluster, "train", Cause.FRAGMENTED)
    done = defrag(cluster, "--for", "train", "--apply")
    assert "was replaced by pod small-main-0 on node spare." in done.out
    cluster.eventually(lambda: cluster.phases(JOBS), {"small": "Running", "train": "Running"})


def test_defrag_refuses_bad_input_and_leaves_no_request_behind(cluster):
    cluster.add_node(cpu=2)
    cluster.create(job("train", task(cpu=4)))
    await_cause(cluster, "train", Cause.NEVER_FITS)
    for arguments, words in (
        (("--for", "absent"), "nothing named 'absent'"),
        (("--for", ""), "nothing named ''"),
        (("--for", "job/.."), "nothing named 'job/..'"),
        (("--for", "a b?c"), "nothing named 'a b?c'"),
        (("--for", "deployment/train"), "nothing named 'deployment/train'"),
        (("--for", "train", "--timeout", "5"), "--timeout: '5' is not a duration"),
        (("--for", "train", "--apply", "--timeout", "0s"), "--timeout: must be longer"),
        (("--for", "train", "--system-namespace", "absent"), "check --system-namespace"),
        (("--for", "train", "--scheduler-name", "absent"), "check --system-namespace"),
        (("--for", "train", "--apply", "--system-namespace", "absent"), "check --system-namespace"),
        (("--for", "train"), "Moving pods would not help. It needs 4 CPUs"),
        (("--for", "train", "--apply"), "Moving pods would not help. It needs 4 CPUs"),
    ):
        result = defrag(cluster, *arguments)
        assert result.code == 255, arguments
        assert words in result.out + result.err, arguments
    assert not defrag_requests(state(cluster))
