"""CSV traces."""

import pytest

from pyroclast.api import names
from simulator.input.tables import TableError
from simulator.run import simulate
from tests.simulator.runs import runs, traced, work

NODES = "node,count,cpu,memory,gpus,gpu_memory,gpu_model\nt4,2,8,32Gi,1,16Gi,T4\n"


def only_job(columns, cells):
    (document,) = traced(f"job;duration;{columns}\nj;60;{cells}\n").documents
    return document


def limits(document):
    return document.body["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["resources"][
        "limits"
    ]


@pytest.mark.parametrize("text", ["5400", "90m", "90 min", "1,5h", "1h30m", "1h 30m", "1:30:00"])
def test_times(text):
    assert only_job("submit", text).at == 5400


@pytest.mark.parametrize(
    ("columns", "cells", "expected"),
    [
        ("cpu;memory", "0,5;1,5 GiB", {"cpu": "500m", "memory": "1536Mi"}),
        ("cpu;memory", "250m;2GB", {"cpu": "250m", "memory": "1953125Ki"}),
        ("gpus", "2", {names.VGPU_NUMBER: "2", names.VGPU_MEMORY_PERCENTAGE: "100"}),
        ("gpu_memory", "25%", {names.VGPU_NUMBER: "1", names.VGPU_MEMORY_PERCENTAGE: "25"}),
        ("gpus;gpu_memory", "0;0", {}),
        (
            "gpu_memory;gpu_cores",
            "4Gi;30",
            {names.VGPU_NUMBER: "1", names.VGPU_MEMORY: "4096", names.VGPU_CORES: "30"},
        ),
    ],
)
def test_sizes(columns, cells, expected):
    assert limits(only_job(columns, cells)) == expected


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("memory", "16", "needs a unit of memory"),
        ("submit", "1:30", "could be hours or minutes"),
        ("submit", "01/02/2025", "could have the day or the month first"),
        ("submit", "31/31/2025", "is not a date"),
        ("submit", "45717,42", "could be seconds or a spreadsheet's date"),
        ("submit", "2 weeks", "is not a time"),
        ("submit", "1e30", "is not a time"),
        ("cpu", "2 sockets", "is not a number of CPUs"),
        ("cpu", "NaN", "is not a number"),
        ("pods", "1,5", "must be a whole number"),
        ("min_pods", "2", "must be from 1 to 1"),
        ("gpu_memory", "150%", "must be a percentage"),
    ],
)
def test_a_bad_cell_is_named(column, cell, cause):
    with pytest.raises(TableError, match=f"row 2, column {column}: '{cell}' {cause}"):
        only_job(column, cell)


@pytest.mark.parametrize(
    ("late", "early"),
    [
        ("2025-03-13 10:05:00", "2025-03-12T11:00:00+01:00"),
        ("13.03.2025 10:05", "12.03.2025 10:00"),
        ("13/03/2025 10:05:00", "12/03/2025 10:00:00"),
        ("3/13/25 10:05 AM", "3/12/25 10:00 AM"),
        ("13 Mar 2025 10:05:00", "12 Mar 2025 10:00:00"),
        ("1741860300", "1741773600"),
    ],
)
def test_dates_count_from_the_earliest(late, early):
    table = f"job,duration,submit\na,1,{late}\nb,1,{early}\n"

    assert [each.at for each in traced(table).documents] == [86_700, 0]


def test_any_names_will_do_and_queues_and_priorities_are_made():
    jobs = """job,duration,queue,priority,pods,gpus
        Train #1,10,Team A,,2,1
        Train #1,10,Team A,5,2,1
        訓練,1,,,,
    """

    result = simulate(traced(NODES, jobs))

    assert [(each.name, each.queue, each.started) for each in result.jobs] == [
        ("Train #1", "team-a", 10),
        ("Train #1", "team-a", 0),
        ("訓練", "default", 0),
    ]
    assert result.notes == ["Queues that no file defines get weight 1 and no limit: team-a."]


def test_a_misspelt_column_is_pointed_out():
    assert traced("job,duration,gpu\na,1,1\n").notes == [
        "test.csv: column gpu is not read; did you mean gpus?"
    ]


def test_the_openb_columns():
    nodes = "sn,cpu_milli,memory_mib,gpu,model\nn0,8000,8192,1,T4\nn1,8000,8192,1,P100\n"
    pods = (
        "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time,scheduled_time\n"
        "most,1000,1024,1,600,P100|G2,0,100,20\n"
        "rest,1000,1024,1,400,P100,10,30,\n"
        "more,1000,1024,1,50,P100,20,25,20\n"
    )

    result = simulate(traced(nodes, pods))

    assert runs(result) == {"most": [(0, 80)], "rest": [(10, 30)], "more": [(30, 35)]}
    assert work(result, "more").placements["more-pod-0"].cards == ["GPU-n1-0"]


@pytest.mark.parametrize("cell", ["n/a", "-", "NULL", "#N/A"])
@pytest.mark.parametrize(
    "column",
    [
        *("duration", "submit", "queue", "namespace", "pods", "min_pods", "cpu", "memory"),
        *("gpus", "gpu_memory", "gpu_cores"),
    ],
)
def test_a_missing_value_is_not_taken_for_the_default(column, cell):
    row = {"job": "j", "duration": "60", "gpus": "1"} | {column: cell}
    with pytest.raises(TableError, match=f"row 2, column {column}: '{cell}' is not"):
        traced(f"{','.join(row)}\n{','.join(row.values())}\n")


@pytest.mark.parametrize("column", ["count", "cpu", "memory", "gpus", "gpu_memory"])
def test_nor_is_it_in_a_list_of_nodes(column):
    row = {"node": "n", "cpu": "1", "memory": "1Gi", "gpus": "1"} | {column: "n/a"}
    with pytest.raises(TableError, match=f"row 2, column {column}: 'n/a' is not a number"):
        traced(f"{','.join(row)}\n{','.join(row.values())}\n")


@pytest.mark.parametrize("column", ["estimate", "priority", "gpu_model", "gpu_memory"])
def test_where_it_can_only_mean_none_it_does_and_is_pointed_out(column):
    scenario = traced(f"job,duration,{column}\nj,60,n/a\n")
    assert [each.body for each in scenario.documents] == [only_job(column, "").body]
    assert scenario.notes == [f"test.csv: column {column}: 'n/a' is read as an empty cell."]
