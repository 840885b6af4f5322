import json

import pytest

from cli import common
from cli.main import main
from pyroclast.usage import reading
from pyroclast.usage.tables import Account

TABLE = {
    Account("vision", "=cmd|'/c calc'!A1", "a", "H100"): [1800, 7200, 0, 900, 0, 0],
    Account("speech", 'b,"o"\x1bb', "b", ""): [0, 0.036, 0, 0, 0, 0],
}


@pytest.fixture
def usage(monkeypatch, capsys):
    found = reading.Usage({0: TABLE}, {"vision": "lab"})
    monkeypatch.setattr(common.Cluster, "client", None)
    monkeypatch.setattr(reading, "read_usage", lambda *_, **__: found)

    def run(*flags):
        main("pyroclast", ["usage", *flags])
        return "".join(capsys.readouterr())

    return run


def test_each_format(usage):
    assert usage("--by", "user", "-o", "csv").splitlines() == [
        "user,gpuHours,cpuHours,memoryGibHours,lostGpuHours,lostCpuHours,lostMemoryGibHours",
        "'=cmd|'/c calc'!A1,0.5,2,0,0.25,0,0",
        '"b,""o""\\x1bb",0,0.00001,0,0,0,0',
    ]
    (row,) = json.loads(usage("--by", "queue,model", "--queue", "lab", "-o", "json"))
    assert list(row.items())[:3] == [("queue", "vision"), ("model", "H100"), ("gpuHours", 0.5)]
    assert [line.split()[:2] for line in usage().splitlines()] == [
        ["QUEUE", "GPU-HOURS"],
        ["speech", "0.00"],
        ["vision", "0.5000"],
        ["TOTAL", "0.5000"],
    ]


def test_an_error_names_its_flag(usage):
    assert "--month: 'December' is not a month" in usage("--month", "December")
    assert "--by: 'team' is not one of the keys queue, user" in usage("--by", "team")
    assert "--queue: the usage record has no queue 'lba'" in usage("--queue", "lba")
