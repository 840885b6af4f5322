"""A damaged trace, manifest or snapshot is refused with its file's name, or simulated."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyroclast.api.core import PRIORITY_CLASSES
from sandbox.nodes.builder import node
from simulator.errors import InputError
from simulator.input import reading, traces
from simulator.input.scenario import Scenario
from simulator.input.tables import TableError
from simulator.report import formats
from simulator.run import simulate
from tests.e2e.harness import builders
from tests.fuzz.strategies import altered, damaged, examples
from tests.scheduler.world import conf
from tests.simulator.input.test_snapshot import running, stored, taken
from tests.simulator.runs import job, queue, scenario, traced

NODES = "node,count,cpu,memory,gpus,gpu_memory,gpu_model\nt4,1,32,128Gi,2,16Gi,T4\n"
JOBS = (
    "job,submit,duration,estimate,queue,namespace,user,priority,cpu,memory,gpus,gpu_memory\n"
    "a,5,1m,0:02:00,lab,team,ada,100,500m,1Gi,1,4Gi\n"
)
TRACES = (
    NODES,
    JOBS,
    "job;submit;duration;gpu_cores\na;31.03.2025 14:05;1,5;50%\nb;2025-03-31T14:06:00Z;1m3s;\n",
    "sn,cpu_milli,memory_mib,gpu,model\nn,64000,262144,2,P100\n",
    "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time\n"
    "p,6000,12288,1,460,T4|P100,0,60\n",
)
QUEUE = queue("lab", weight=2, capability={"cpu": "8"})
SERVICE = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "web", "annotations": {"pyroclast.io/submit-after": "5s"}},
    "spec": {
        "replicas": 1,
        "template": {"spec": {"schedulerName": "volcano", "containers": [{"name": "main"}]}},
    },
}
SNAPSHOT = taken(
    stored(node("node-0", cards=1)),
    running("old", 60),
    stored(builders.job("waiting", builders.task())),
    maps={"volcano-scheduler-configmap": {"volcano-scheduler.conf": conf()}},
)


@st.composite
def with_a_damaged_cell(draw):
    header, row, *rest = draw(st.sampled_from(TRACES)).split("\n")
    separator = ";" if ";" in header else ","
    cells = row.split(separator)
    at = draw(st.integers(0, len(cells) - 1))
    cells[at] = draw(damaged(cells[at]) | st.sampled_from(["1e99", "1e-99", "-", "-5", "n/a"]))
    return "\n".join([header, separator.join(cells), *rest])


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    folder = tmp_path_factory.mktemp("input")
    (folder / "good-nodes.csv").write_text(NODES.replace("t4", "good"))
    (folder / "good-jobs.csv").write_text("job,duration,cpu\ngood,10,1\n")

    def refused_or_simulated(name, text):
        (folder / name).write_bytes(text.encode(errors="surrogatepass"))
        made = Scenario(until=30)
        try:
            reading.read_files(made, [folder / name, *sorted(folder.glob("good-*"))])
            traces.add_implied(made)
            if len(made.documents) > 100:  # a valid count, but too slow for this test
                return
            result = simulate(made)
        except InputError as error:
            assert name in str(error)  # noqa: PT017 (success is as good)
        else:
            assert b'"good"' in formats.as_json([result])

    return refused_or_simulated


@examples(40)
@given(text=damaged(*TRACES) | with_a_damaged_cell())
def test_a_damaged_trace(check, text):
    check("trace.csv", text)


@examples(30)
@given(body=altered(job("a"), node("n", cards=1), QUEUE, SERVICE))
def test_a_damaged_manifest(check, body):
    check("manifest.json", json.dumps(body))


@examples(30)
@given(body=altered(SNAPSHOT))
def test_a_damaged_snapshot(check, body):
    check("snapshot.json", json.dumps(body))


@pytest.mark.parametrize("time", ["9999-12-31T23:59:59Z", "2027-01-05T08:00:00"])
def test_a_snapshots_time_must_be_in_range_and_have_a_zone(time):
    with pytest.raises(InputError, match="takenAt: must be a time from 1970 to 2999 with its zone"):
        scenario(SNAPSHOT | {"takenAt": time})


@pytest.mark.parametrize(("cell", "value"), [("-5", -5), ("-5.0", -5), ("\u22125", -5), ("+5", 5)])
def test_a_priority_with_a_sign_is_a_number_like_any_other(cell, value):
    (made,) = traced(f"job,duration,priority\na,1,{cell}\n").latest(PRIORITY_CLASSES).values()
    assert made.body["value"] == value


@pytest.mark.parametrize("cell", ["-0.5", "-9999999999", "-" + "9" * 5000], ids=len)
def test_a_priority_that_kubernetes_cannot_hold_is_refused(cell):
    with pytest.raises(TableError, match="row 2, column priority"):
        traced(f"job,duration,priority\na,1,{cell}\n")
