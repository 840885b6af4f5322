"""Binds that the device plugins accept, and what happens when they or their annotations fail."""

from pyroclast.api import names
from pyroclast.api.core import CONFIG_MAPS, NODES
from pyroclast.api.pod import PODS
from pyroclast.api.waits import Cause
from pyroclast.gpus.annotations import HAMI
from sandbox.nodes import keys
from tests.e2e.harness.builders import job, pod, task, vgpu
from tests.e2e.scheduler import looking
from tests.e2e.scheduler.looking import assigned, await_cause, given, running
from tests.scheduler.world import conf

DEVICE_CONFIG = """
nvidia:
  gpuMemoryFactor: 10
  knownMigGeometries:
    - models: [A30]
      allowedGeometries:
        - {group: halves, geometries: [{name: 2g.12gb, memory: 12000, count: 2}]}
"""


def container(name, limits):
    return {"name": name, "image": "busybox", "resources": {"limits": limits}}


def test_a_sidecar_before_the_gpu_container_does_not_shift_its_gpus(cluster):
    cluster.add_node(cards=2)
    both = [container("sidecar", {}), container("main", vgpu(4000, cards=2, cores=25))]
    cluster.create(pod("p", containers=both))
    cluster.await_phase(PODS, "p", "Running")
    cards = cluster.devices("p")["main"]
    assert [(card["memory"], card["cores"]) for card in cards] == [(4000, 25)] * 2


def test_hamis_plugin_is_served_from_the_same_gpu_accounting(cluster):
    left_behind = {names.VGPU_REGISTER: "GPU-old,10,16384,NVIDIA-Tesla T4,true,hami-core:"}
    cluster.add_node(cards=2, protocol="hami", annotations=left_behind)
    share = {HAMI.number: 1, HAMI.memory: 6000, HAMI.cores: 30}
    spec = {
        "initContainers": [container("init", {})],
        "containers": [container("a", share), container("b", share)],
    }
    cluster.create(job("pairs", task("main", 2, **spec)))
    cluster.eventually(lambda: running(cluster), {"pairs": 2})
    for each in cluster.pods():
        assert given(cluster, each) == assigned(each, HAMI.assigned)
    assert len(cluster.list(PODS, labelSelector="hami.io/vgpu-node=node-0")) == 2  # as its monitor
    cluster.create(job("third", task(limits=share)))
    await_cause(cluster, "third", Cause.FRAGMENTED)
    cluster.eventually(lambda: HAMI.lock not in cluster.get(NODES, "node-0").metadata.annotations)


def test_mig_geometries_and_the_memory_factor_come_from_the_device_config_map(cluster):
    metadata = {"namespace": "kube-system", "name": "volcano-vgpu-device-config"}
    body = {"metadata": metadata, "data": {"device-config.yaml": DEVICE_CONFIG}}
    cluster.defer(cluster.client.delete, CONFIG_MAPS, cluster.client.create(CONFIG_MAPS, body))
    cluster.restart("scheduler")  # so that it has surely seen the ConfigMap
    cluster.add_node(cards=1, card_type="NVIDIA-A30", card_mode="mig", card_memory=2400)
    cluster.create(job("j", task("main", 3, limits=vgpu(100), fields={"minAvailable": 2})))
    cluster.eventually(lambda: running(cluster), {"j": 2})
    assert sorted(part for each in cluster.pods() for part in assigned(each)) == [
        ("GPU-node-0-0[halves-0]", 1200, 0),
        ("GPU-node-0-0[halves-1]", 1200, 0),
    ]


def test_a_malformed_annotation_takes_only_that_nodes_gpus_out_of_use(cluster):
    broken = cluster.add_node("broken", cards=4, annotations={names.VGPU_REGISTER: "GPU-a,ten"})
    cluster.add_node("sound", cards=1)
    cluster.create(job("gpu", task(limits=vgpu())))
    cluster.create(job("cpu", task(nodeSelector={"kubernetes.io/hostname": "broken"})))
    cluster.eventually(lambda: running(cluster), {"gpu": 1, "cpu": 1})
    assert cluster.get(PODS, "gpu-main-0").spec.node_name == "sound"
    event = cluster.eventually(
        lambda: looking.event_about(cluster, broken.metadata.uid, "BadDeviceAnnotation")
    )
    assert "'GPU-a,ten' is not" in event.message


def test_a_lost_acknowledgement_stops_only_its_node_and_swaps_no_gpus(cluster):
    cluster.use_scheduler_conf(conf(slowAcknowledgement="1s", lostAcknowledgement="3s"))
    cluster.add_node("silent", cards=1, annotations={keys.PAUSED: "true"})
    cluster.create(pod("stuck", limits=vgpu(1000)))
    cluster.eventually(lambda: cluster.get(PODS, "stuck").spec.node_name)
    on_silent = {"kubernetes.io/hostname": "silent"}
    cluster.create(pod("behind", limits=vgpu(2000), nodeSelector=on_silent))
    cluster.add_node("sound", cards=1)
    cluster.create(pod("elsewhere", limits=vgpu(3000)))
    assert cluster.await_phase(PODS, "elsewhere", "Running").spec.node_name == "sound"
    to_allocate = "volcano.sh/devices-to-allocate"
    cluster.eventually(lambda: cluster.get(PODS, "stuck").metadata.annotations[to_allocate], "")
    assert not cluster.get(PODS, "behind").spec.node_name
    cluster.resume("silent")
    cluster.await_phase(PODS, "behind", "Running")
    assert given(cluster, "behind") == [("GPU-silent-0", 2000, 0)]
    assert cluster.get(PODS, "stuck").refused_by_kubelet
