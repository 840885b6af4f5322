"""What a snapshot keeps, and simulations that start from one."""

import json
from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec
import pytest

from pyroclast.api.attempts import HISTORY_KEY
from pyroclast.api.cordons import CORDONED_GPUS
from pyroclast.api.core import Data
from pyroclast.api.maintenance import MAINTENANCE
from pyroclast.api.meta import parse, rfc3339
from sandbox.nodes.builder import node
from simulator.cluster.kubelets import Kubelets
from simulator.errors import InputError
from simulator.input.changes import Changes, changed
from simulator.input.snapshot import SCHEDULER_CONFIG_KEY, SCHEDULER_CONFIG_MAP, take
from simulator.run import simulate
from tests.e2e.harness import builders
from tests.scheduler.devices.hami import hami_map, renamed
from tests.scheduler.plugins.load.measured import measuring
from tests.scheduler.world import conf
from tests.simulator.runs import job, runs, scenario, work

NOW = 1_800_000_000
SECRET = "hunter2"


def stored(body, age=0, **more):
    name = body["metadata"]["name"]
    place = {} if body["kind"] == "Node" else {"namespace": "default"}
    born = {"uid": f"uid-{name}", "creationTimestamp": rfc3339(NOW - age)}
    return body | {"metadata": body["metadata"] | place | born} | more


def taken(*bodies, maps=None, hami_maps=()):
    def items(resource):
        mine = (resource.api_version, resource.kind)
        return [json.dumps(each) for each in bodies if (each["apiVersion"], each["kind"]) == mine]

    def config_map(namespace, name):
        return Data(data=maps[name]) if name in (maps or {}) else None

    def labelled(namespace):
        return [each for each in hami_maps if each.metadata.namespace == namespace]

    return msgspec.to_builtins(
        take(items, config_map, labelled, NOW, "volcano-system", ["volcano"])
    )


def running(name, age, **options):
    status = {"phase": "Running", "startTime": rfc3339(NOW - age)}
    return stored(builders.pod(name, nodeName="node-0", **options), age, status=status)


def test_nothing_that_could_hold_a_secret_is_kept():
    notes = {"kubectl.kubernetes.io/last-applied-configuration": SECRET, "vault/token": SECRET}
    template = builders.template(cpu=1, annotations=notes, imagePullSecrets=[{"name": SECRET}])
    template["spec"]["volumes"] = [{"name": "keys", "secret": {"secretName": SECRET}}]
    template["spec"]["containers"][0] |= {
        "command": [SECRET],
        "args": [SECRET],
        "env": [{"name": "TOKEN", "value": SECRET}],
        "livenessProbe": {"exec": {"command": [SECRET]}},
    }
    template["spec"]["initContainers"] = template["spec"]["containers"]
    said = {"message": SECRET, "conditions": [{"status": "True", "message": SECRET}]}
    pod = stored(builders.pod("pod", annotations=notes), spec=template["spec"], status=said)
    train = builders.job(
        "train",
        {"name": "main", "replicas": 2, "template": template},
        annotations=notes,
        plugins={"ssh": [f"--ssh-private-key={SECRET}"]},
        volumes=[{"mountPath": "/data", "volumeClaim": {"note": SECRET}}],
    )
    configuration = f"""# {SECRET}
actions: allocate
metrics: {{elasticsearch.password: {SECRET}}}
tiers:
  - plugins:
      - {{name: extender, arguments: {{extender.urlPrefix: {SECRET}}}}}
      - {{name: sla, arguments: {{sla-waiting-time: 5m, token: {SECRET}}}}}
      - {{name: cce-gpu, arguments: {{token: {SECRET}}}}}
"""
    maps = {
        SCHEDULER_CONFIG_MAP: {SCHEDULER_CONFIG_KEY: configuration, "other": SECRET},
        "volcano-vgpu-device-config": {
            "device-config.yaml": f"nvidia: {{gpuMemoryFactor: 8, x: {SECRET}}}"
        },
    }

    attempts = json.dumps({"attempts": [{"message": SECRET, "pods": [{"message": SECRET}]}]})
    status = {"state": {"message": SECRET}, "controlledResources": {HISTORY_KEY: attempts}}

    snapshot = taken(pod, stored(train, status=status), maps=maps)

    text = json.dumps(snapshot)
    assert SECRET not in text
    assert all(
        each in text for each in ("sla-waiting-time: 5m", "gpuMemoryFactor: 8", '"cpu": "1"')
    )
    assert snapshot["notes"] == ["The arguments of plugin extender are left out."]
    assert simulate(scenario(snapshot)).jobs[0].name == "train"


def test_a_simulation_ignores_what_the_scheduler_ignores_and_says_so():
    text = "actions: allocate\ntiers: [{plugins: [{name: cce-gpu}]}]"
    given = replace(scenario(taken(stored(node("node-0")))), configuration=text)

    assert "line 2: ignored: there is no plugin cce-gpu" in simulate(given).notes


def test_the_configuration_in_force_comes_before_the_config_map():
    maps = {
        SCHEDULER_CONFIG_MAP: {SCHEDULER_CONFIG_KEY: "actions: nonsense"},
        "volcano-scheduler-state": {"configuration": json.dumps({"text": "actions: allocate"})},
    }

    assert scenario(taken(maps=maps)).configuration == "actions: allocate\n"


def test_a_source_of_metrics_is_left_out_of_a_snapshot_and_not_asked_in_a_simulation():
    text = measuring("usage", metrics={"address": f"http://me:{SECRET}@host"})
    maps = {"volcano-scheduler-state": {"configuration": json.dumps({"text": text})}}
    snapshot = taken(stored(node("node-0")), maps=maps)
    assert SECRET not in json.dumps(snapshot)

    given = scenario(snapshot, builders.job("job", builders.task(run_for="1m")))
    result = simulate(replace(given, configuration=text))
    assert (result.jobs[0].runs, SECRET in repr(result)) == ([(0, 60)], False)
    assert "no node's load is known" in result.notes[-1]


def test_a_revocable_zone_opens_by_the_time_zone_of_the_snapshots_scheduler():
    zone = "volcano.sh/revocable-zone"
    opens = datetime.fromtimestamp(NOW + 7200, ZoneInfo("Asia/Kolkata"))
    window = {"tdm.revocable-zone.a": f"{opens:%H:%M}-{opens + timedelta(hours=1):%H:%M}"}
    text = conf({"name": "tdm", "arguments": window}, actions="shuffle")
    stored_state = {"configuration": json.dumps({"text": text, "timeZone": "Asia/Kolkata"})}
    snapshot = taken(
        stored(node("a", labels={zone: "a"})), maps={"volcano-scheduler-state": stored_state}
    )

    job = builders.job("job", builders.task(run_for="2h"), annotations={zone: "*"})
    result = simulate(scenario(snapshot, job, until=5 * 3600))
    assert result.jobs[0].runs == [(7200, pytest.approx(7200 + 3660, abs=60))]


def test_an_unreadable_object_is_noted_and_hides_no_other():
    snapshot = taken(stored(node("node-0")), stored(builders.pod_group("odd", "many")))

    assert [each["kind"] for each in snapshot["objects"]] == ["Node"]
    assert snapshot["notes"][0].startswith("PodGroup default/odd cannot be read")


def test_running_pods_keep_their_room_for_the_rest_of_their_time():
    snapshot = taken(
        stored(node("node-0", cpu=4)),
        running("old", 400, cpu=3, run_for="10m"),
        stored(builders.pod_group("queued"), age=100),
        stored(builders.pod("queued-0", group="queued", cpu=3, run_for="10s"), age=100),
    )

    result = simulate(scenario(snapshot, job("new", cpu=4, run_for="5s")))

    assert runs(result) == {"old": [(0, 200)], "queued": [(200, 210)], "new": [(210, 215)]}
    assert (work(result, "old").started, work(result, "old").waited) == (-400, None)
    assert work(result, "queued").waited == 300


def test_an_added_node_gets_the_daemons_of_its_model_and_cards_of_its_own():
    daemon = running("logs", 9, cpu=1, schedulerName="default-scheduler", restartPolicy="Always")
    daemon["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "uid": "d", "controller": True}]
    base = scenario(
        taken(stored(node("node-0", cpu=4, cards=1)), daemon),
        job("pair", 2, cpu=3, limits=builders.vgpu(1024)),
        job("whole-node", cpu=4),
    )

    result = simulate(changed(base, Changes(nodes=["1"])))

    cards = sorted(each.cards for each in work(result, "pair").placements.values())
    assert cards == [["GPU-added-1-0"], ["GPU-node-0-0"]]
    assert result.use["cpu"] == 1


def test_another_format_is_refused():
    with pytest.raises(InputError, match="formatVersion 2"):
        scenario(taken() | {"formatVersion": 2})


def test_hamis_resource_names_are_kept():
    gpu_node = stored(renamed(node("node-0", cards=1, protocol="hami")))
    share = {"example.com/gpu": 1, "example.com/mem": 8000}
    base = scenario(taken(gpu_node, hami_maps=[parse(hami_map(), Data)]), job("j", 2, limits=share))

    placed = work(simulate(base), "j").placements.values()

    assert [each.cards for each in placed] == [["GPU-node-0-0"]] * 2


def test_maintenance_and_cordons_hold_in_a_simulation_of_a_snapshot():
    notes = {MAINTENANCE: f"{rfc3339(NOW + 600)}/1h", CORDONED_GPUS: "GPU-node-0-0"}
    snapshot = taken(stored(node("node-0", cards=2, annotations=notes)))
    gpu = {"limits": builders.vgpu(), "run_for": "1m"}
    result = simulate(
        scenario(
            snapshot,
            job("first", spec={"runningEstimate": "1m"}, **gpu),
            job("second", spec={"runningEstimate": "1m"}, **gpu),
            job("long", spec={"runningEstimate": "20m"}, **gpu),
        )
    )
    assert [work(result, name).started for name in ("first", "second", "long")] == [0, 60, 4200]


@pytest.mark.parametrize("action", ["RestartJob", "RestartPod"])
def test_a_simulated_retry_takes_another_node(action, monkeypatch):
    nodes, accept = [], Kubelets._accept
    monkeypatch.setattr(
        Kubelets, "_accept", lambda self, pod: (nodes.append(pod.spec.node_name), accept(self, pod))
    )
    spec = {"policies": [{"event": "PodFailed", "action": action}], "maxRetry": 3}
    failing = job("failing", cpu=1, run_for="1m", exit_code=1, spec=spec)
    simulate(scenario(*(node(name) for name in "abc"), failing))
    assert sorted(nodes[:3]) == ["a", "b", "c"]
