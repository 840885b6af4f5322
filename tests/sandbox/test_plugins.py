"""The device plugins' choice of pod, weaknesses included."""

from pyroclast.api.core import Node
from pyroclast.api.meta import parse
from pyroclast.api.pod import Pod
from sandbox.nodes.builder import node
from sandbox.nodes.plugins import HamiPlugin, VolcanoPlugin, plugins_of

ONE = "GPU-a,NVIDIA,4000,25:"
TWO = "GPU-a,NVIDIA,1000,0:GPU-b,NVIDIA,1000,0:"
NEVER = "18446744073709551615"


def pod(name, annotations, containers=1, phase="Pending"):
    metadata = {"namespace": "ns", "name": name, "annotations": annotations}
    spec = {"nodeName": "n", "containers": [{}] * containers}
    return parse({"metadata": metadata, "spec": spec, "status": {"phase": phase}}, Pod)


def volcano_pod(name, devices, at=100, **options):
    annotations = {"volcano.sh/devices-to-allocate": devices, "volcano.sh/vgpu-time": str(at)}
    return pod(name, annotations, **options)


def hami_pod(name, devices, **options):
    annotations = {
        "hami.io/vgpu-devices-to-allocate": devices,
        "hami.io/bind-time": "100",
        "hami.io/bind-phase": "allocating",
    }
    return pod(name, annotations, **options)


def volcano(count, *pods):
    return VolcanoPlugin().allocate(Node(), pods, count)


def hami(count, *pods, lock=None):
    annotations = {"hami.io/mutex.lock": f"2026-03-09T08:15:00Z,ns,{lock}"} if lock else {}
    return HamiPlugin().allocate(parse(node("n", annotations=annotations), Node), pods, count)


def test_a_node_runs_the_plugin_that_registered_its_cards():
    def running(**options):
        return [type(each) for each in plugins_of(parse(node("n", **options), Node))]

    assert running() == []
    assert running(cards=1) == [VolcanoPlugin]
    assert running(cards=1, protocol="hami") == [HamiPlugin]


def test_volcano_serves_erases_and_acknowledges():
    allocation = volcano(1, volcano_pod("a", f";{ONE}", containers=2))

    assert allocation.devices == [{"card": "GPU-a", "memory": 4000, "cores": 25}]
    assert allocation.annotations == {
        "volcano.sh/devices-to-allocate": ";",
        "volcano.sh/bind-phase": "success",
        "volcano.sh/vgpu-time": NEVER,
    }
    assert allocation.unlock


def test_volcano_picks_the_earliest_with_that_count_and_the_last_on_a_tie():
    pods = [volcano_pod("a", TWO, 1), volcano_pod("b", ONE, 2), volcano_pod("c", ONE, 3)]

    assert volcano(1, *pods).served.key == "ns/b"
    assert volcano(1, *pods, volcano_pod("d", ONE, 2)).served.key == "ns/d"


def test_volcano_lets_a_dead_pod_capture_the_call_until_it_is_scrubbed():
    live = volcano_pod("live", ONE, 2)

    assert volcano(1, volcano_pod("dead", ONE, 1, phase="Failed"), live).served.key == "ns/dead"
    assert volcano(1, volcano_pod("dead", "", NEVER, phase="Failed"), live).served is live


def test_volcano_cannot_serve_a_pod_with_two_gpu_containers():
    both = volcano_pod("a", f"{ONE};{ONE}", containers=2)

    assert volcano(1, both).error == "cannot get valid pod"
    captured = volcano(2, both)
    assert captured.error == "device number not matched"
    assert captured.annotations["volcano.sh/bind-phase"] == "failed"


def test_an_unreadable_assignment_fails_the_call():
    assert volcano(1, volcano_pod("a", "x,y", at="soon")).error == "device request not found"


def test_hami_follows_the_lock_or_else_the_first_waiting_pod():
    pods = [hami_pod("a", f"{ONE};", phase="Failed"), *(hami_pod(n, f"{ONE};") for n in "bc")]

    assert hami(1, *pods, lock="c").served.key == "ns/c"
    assert hami(1, *pods).served.key == "ns/b"
    assert hami(1, *pods, lock="gone").error


def test_hami_without_a_lock_takes_a_pending_pod_that_it_has_already_served():
    served = hami_pod("a", ";")
    served.metadata.annotations["hami.io/bind-phase"] = "success"

    assert hami(1, served, hami_pod("b", f"{ONE};")).served.key == "ns/a"


def test_hami_keeps_the_lock_until_the_last_container():
    allocation = hami(2, hami_pod("a", f"{TWO};{ONE};", containers=2))

    assert allocation.annotations == {"hami.io/vgpu-devices-to-allocate": f";{ONE};"}
    assert not allocation.unlock
