"""The demo's workload and display."""

import io

import pytest
from rich.console import Console

from pyroclast.api import names
from pyroclast.api.core import Node
from pyroclast.api.job import Job
from pyroclast.api.meta import parse
from pyroclast.api.pod import Pod, PodTemplate
from pyroclast.api.podgroup import PodGroup
from pyroclast.api.requests import pod_request
from sandbox.demo import workload
from sandbox.demo.board import Board
from sandbox.errors import SandboxError
from sandbox.nodes.builder import node


def hardware(count, **options):
    return workload.Hardware.of([parse(node(f"n{i}", **options), Node) for i in range(count)])


def needs(job):
    (task,) = job["spec"]["tasks"]
    return task["replicas"], pod_request(parse(task["template"], PodTemplate).spec)


@pytest.mark.parametrize(("nodes", "cards", "memory"), [(4, 4, 16384), (1, 1, 81920), (3, 1, 40)])
def test_all_jobs_but_the_first_fit_the_cards(nodes, cards, memory):
    impossible, *rest = map(needs, workload.jobs(hardware(nodes, cards=cards, card_memory=memory)))

    assert impossible[1][names.VGPU_MEMORY] > memory
    assert len(rest) >= 60
    for pods, request in rest:
        assert request[names.VGPU_NUMBER] <= cards
        per_card = memory // request[names.VGPU_MEMORY]
        assert pods <= nodes * (cards // request[names.VGPU_NUMBER]) * per_card


def test_without_cards_cpu_stands_in():
    impossible, *rest = map(needs, workload.jobs(hardware(1, cpu=2)))

    assert impossible[1] == {"cpu": 3000}
    assert max(pods * request["cpu"] for pods, request in rest) <= 1000


def test_a_cluster_with_no_usable_node_is_refused():
    with pytest.raises(SandboxError, match="no node"):
        hardware(2, cards=1, taints=["reserved:NoSchedule"])


def test_the_board_counts_groups_and_live_slices():
    def job(name, phase):
        body = {"metadata": {"name": name, "uid": "u"}, "status": {"state": {"phase": phase}}}
        return parse(body, Job)

    def pod(phase):
        metadata = {"annotations": {names.VGPU_ASSIGNED: "GPU-n0-0,NVIDIA,8192,0:"}}
        body = {"metadata": metadata, "spec": {"nodeName": "n0"}, "status": {"phase": phase}}
        return parse(body, Pod)

    jobs = [job("new", "Pending"), job("admitted", "Pending"), job("done", "Completed")]
    group = parse({"metadata": {"name": "admitted-u"}, "status": {"phase": "Inqueue"}}, PodGroup)
    board = Board.of(jobs, [group], [pod("Running"), pod("Succeeded")], hardware(1, cards=2).cards)
    console = Console(file=io.StringIO(), width=80)
    console.print(board.picture(3))

    assert board.counts == {"Pending": 1, "Inqueue": 1, "Running": 0, "Completed": 1}
    assert board.line(3).endswith("GPU memory  25%")
    assert "50%" in console.file.getvalue()
