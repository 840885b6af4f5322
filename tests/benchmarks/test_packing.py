import json

import pytest

from benchmarks import packing, trace
from benchmarks.main import main
from benchmarks.trace import TraceNode, TracePod

NODES = "sn,cpu_milli,memory_mib,gpu,model\na,32000,65536,2,T4\nb,32000,65536,2,A10\n"
HEADER = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n"


@pytest.fixture
def command(tmp_path, capsys):
    def run(pods, *more, nodes=NODES):
        for name, text in (("nodes", nodes), ("pods", pods)):
            if text is not None:
                (tmp_path / f"{name}.csv").write_text(text)
        files = [f"--{name}={tmp_path / name}.csv" for name in ("nodes", "pods")]
        return main(["packing", *files, *more]), *capsys.readouterr()

    return run


def test_the_command_reports_each_policy_and_the_default_on_top(command):
    code, out, _ = command(HEADER + "p,1000,1024,1,400,\n", "--json", "--seeds=2")
    report = json.loads(out)
    assert (code, report["allocated_percent"], report["cards"]) == (0, 80, 4)
    assert {row["policy"]: row["by_seed"] for row in report["results"]} == {
        "default": [80, 80],
        "binpack": [80, 80],
        "spread": [80, 80],
    }


def test_the_plain_report_is_a_table(command):
    _, out, _ = command(HEADER + "p,1000,1024,1,500,T4\n", "--policy=spread", "--seeds=1")
    assert out.splitlines()[-1].split() == ["spread", "50.0", "50.0", "50.0"]


@pytest.mark.parametrize(
    ("pods", "nodes", "error"),
    [
        (None, NODES, "pods.csv: No such file"),
        (HEADER, NODES, "pods.csv: no pod asks for a GPU"),
        (HEADER + "p,1,1,1,1500,\n", NODES, "row 2, column gpu_milli: '1500' must be from 1 to"),
        (HEADER + "p,1,1,0,500,\n", NODES, "row 2, column num_gpu: '0' gives no card"),
        (HEADER + "p,lots,1,1,500,\n", NODES, "row 2, column cpu_milli: 'lots' is not a number"),
        (NODES, NODES, "the header has no column num_gpu, gpu_milli"),
        (HEADER, NODES.replace(",2,", ",0,"), "nodes.csv: no node has a GPU"),
        (HEADER, NODES.replace(",2,", ",99,"), "row 2, column gpu: '99' is more than the 64"),
    ],
)
def test_bad_input_is_refused_with_its_place(command, pods, nodes, error):
    code, out, err = command(pods, nodes=nodes)
    assert (code, out) == (1, "")
    assert error in err


def test_a_spreadsheets_csv_reads_the_same(tmp_path):
    text = HEADER.upper().replace(",", ";") + 'p;4000,0;512;1;470;"t4| A10"\r\n'
    (path := tmp_path / "pods.csv").write_text(text + ";;;;;\r\n", encoding="utf-8-sig", newline="")
    assert trace.read_pods(path) == [TracePod(4000, 512, 1, 470, ("A10", "T4"))]


def test_arrivals_are_every_pod_and_then_draws_up_to_130_percent():
    pods = [TracePod(index, 1, 1, 100, ()) for index in range(20)]
    order = packing.arrivals(pods, 10_000, seed=1)
    assert sorted(order[:20]) == pods != order[:20]
    assert len(order) == 130
    assert order == packing.arrivals(pods, 10_000, seed=1) != packing.arrivals(pods, 10_000, seed=2)


def test_a_model_matches_only_by_its_whole_name():
    nodes = [TraceNode(8000, 8000, 1, "A100")]
    pods = [TracePod(1, 1, 1, 300, ("A10",)), TracePod(1, 1, 1, 200, ("A100", "T4"))]
    assert packing.allocated(nodes, pods, packing.DEFAULT) == 200


def test_the_default_learns_what_binpack_does_not():
    nodes = [TraceNode(64_000, 64_000, 2, "A"), TraceNode(8000, 8000, 1, "B")]
    choosy, easy = TracePod(2000, 2000, 1, 1000, ("A",)), TracePod(2000, 2000, 1, 1000, ())
    order = [choosy, easy, choosy]
    assert packing.allocated(nodes, order, packing.DEFAULT) == 3000
    assert packing.allocated(nodes, order, "binpack") == 2000
