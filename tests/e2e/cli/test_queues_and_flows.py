import json
from pathlib import Path

import yaml

from pyroclast.api.documents import read_documents
from pyroclast.api.queue import QUEUES
from tests.e2e.harness import builders

FLOW = Path(__file__).parents[3] / "examples/jobflow.yaml"


def test_queues(cluster, call):
    def row(name):
        return call(f"vcctl queue get -n {name}").rows[0]

    cluster.add_node()
    assert call("vcctl queue create -n team -w 3").out == ""
    call("pyroclast queue create night --parent team --state Closed")
    cluster.eventually(lambda: row("night")["State"], "Closed")
    call("vcctl queue operate -n night -a open")
    cluster.eventually(lambda: row("night")["State"], "Open")
    call("vcctl queue operate -n night -a update -w 5")
    cluster.create(builders.pod_group("admitted", queue="night"))
    counts = {"Inqueue": "1", "Pending": "0", "Running": "0", "Unknown": "0", "Completed": "0"}
    night = {"Name": "night", "Weight": "5", "State": "Open", "Parent": "team", **counts}
    cluster.eventually(lambda: list(row("night").items()), list(night.items()))
    call("vcctl queue operate -n night -a close")
    cluster.eventually(lambda: row("night")["State"], "Closing")

    listed = call("pyroclast queue list -o wide").rows
    assert [each["Name"] for each in listed] == ["default", "night", "root", "team"]
    _, *tree = call("pyroclast queue tree").out.splitlines()
    assert [line[:13].rstrip() for line in tree] == [
        "root",
        "├── default",
        "└── team",
        "    └── night",
    ]
    branch = json.loads(call("pyroclast queue tree team -o json").out)["items"]
    assert [each["spec"]["weight"] for each in branch] == [3, 5]

    assert "night" in call("vcctl queue delete -n team", check=False).error
    assert "already exists" in call("vcctl queue create -n team", check=False).error
    call("vcctl queue create -n spare")
    call("vcctl queue delete -n spare")
    assert cluster.get(QUEUES, "spare") is None


def test_flows_and_templates(cluster, call):
    *templates, flow = read_documents(FLOW.read_bytes())
    templates, flow = yaml.safe_dump_all(templates).encode(), json.dumps(flow).encode()
    here = cluster.namespace

    assert call(f"vcctl jobtemplate create -n {here} -f -", stdin=templates).out == (
        f"Created JobTemplate: {here}/prepare\nCreated JobTemplate: {here}/train\n"
    )
    assert call("pyroclast jobflow create -f -", stdin=flow).out == (
        f"Created JobFlow: {here}/pipeline\n"
    )
    assert "already exists" in call("pyroclast jobflow create -f -", stdin=flow, check=False).error

    assert call("pyroclast jobtemplate list").rows == [
        {"Name": name, "Namespace": here} for name in ("prepare", "train")
    ]
    (row,) = call(f"vcctl jobflow get -N pipeline -n {here}").rows
    assert list(row) == ["Name", "Namespace", "Phase", "Age"]
    assert call("pyroclast jobflow list -o wide").rows[0]["Steps"] == "2"
    described = json.loads(call("pyroclast jobflow describe pipeline -o json").out)
    assert described["spec"] == json.loads(flow)["spec"]
    assert "managedFields" not in described["metadata"]
    described = yaml.safe_load_all(call("pyroclast jobtemplate describe").out)
    assert [each["kind"] for each in described] == ["JobTemplate"] * 2

    assert call("pyroclast jobflow delete pipeline").out == f"Deleted JobFlow: {here}/pipeline\n"
    call("pyroclast jobtemplate delete prepare")
    rest = call("pyroclast jobtemplate delete -f -", stdin=templates, check=False)
    assert "not found" in rest.error
    assert rest.out == f"Deleted JobTemplate: {here}/train\n"
