"""`pyroclast simulate` and the demo's fallback, as a user calls them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.cli.invoke import invoke
from tests.simulator.runs import FOUR_CPUS, job, later, queue, thing

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "simulate"
AS_ON_WINDOWS = """
import sys
import asyncio, subprocess  # these choose by platform for themselves
for name in "fcntl pwd grp resource termios uvloop gunicorn sandbox.process sandbox.launch".split():
    sys.modules[name] = None
from cli.main import pyroclast
sys.exit(pyroclast())
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Two jobs that each fill the one node for ten minutes."""
    monkeypatch.chdir(tmp_path)
    Path("cluster.yaml").write_text(yaml.safe_dump_all([FOUR_CPUS, queue("team")]))
    Path("jobs.csv").write_text("job,duration,queue,cpu\na,10m,team,4\nb,10m,team,4\n")
    return tmp_path


def simulate(*arguments):
    return invoke("pyroclast", "simulate", *arguments)


def starts(*arguments):
    done = simulate("cluster.yaml", "jobs.csv", "--json", "-", *arguments)
    assert done.code == 0, done.err
    return [[work["started"] for work in each["jobs"]] for each in json.loads(done.out)["setups"]]


def test_more_nodes(folder):
    assert starts("--try-nodes", "1") == [[0, 600], [0, 0]]


def test_queue_limits(folder):
    assert starts("--try-limit", "team:cpu=2") == [[0, 600], [None, None]]
    Path("cluster.yaml").write_text(
        yaml.safe_dump_all([FOUR_CPUS, queue("team", capability={"cpu": 2})])
    )
    assert starts("--try-limit", "team:cpu=none") == [[None, None], [0, 600]]


def test_another_configuration(folder):
    Path("jobs.csv").write_text("job,submit,duration,priority,cpu\na,0,10m,,4\nb,1m,1m,9,4\n")

    assert starts("--try-conf", EXAMPLES / "evicting.conf") == [[0, 600], [0, 60]]


def test_objects_are_added_or_replaced(folder):
    team = {"queue": "team"}
    jobs = [job("a", cpu=4, run_for="1m", spec=team), job("c", cpu=4, spec=team)]
    Path("change.yaml").write_text(yaml.safe_dump_all(jobs))

    assert starts("--try", "change.yaml") == [[0, 600], [0, 60, 660]]


def test_the_comparison_in_a_terminal(folder):
    out = simulate(folder, "--try-nodes", "1").out

    assert out.splitlines()[:2] == [
        "As given: All 2 jobs start within 10m.",
        "With 1 more like node-0: All 2 jobs start at once.",
    ]
    assert re.search(r"Mean wait +5m +0s +-5m\n", out)
    assert re.search(r"team +2 +0 +5m -> 0s", out)
    assert re.search(r"\nb +team +10m +0s\n", out)


def test_the_report_stands_alone_and_names_stay_text(folder):
    Path("jobs.csv").write_text('job,duration,cpu\n"<img src=x>""\x1b[2J",1m,4\n[red]b,1m,9\n')

    done = simulate(folder, "--try-nodes", "1", "--html", "report.html")

    page = Path("report.html").read_text()
    assert "&lt;img src=x&gt;&#34;" in page
    assert not re.search(r"<(img|script|link)|url\(|@import|http:|https:", page)
    assert page.count('class="lane"') == 4
    assert "\x1b" not in done.out
    assert "[red]b: It needs" in done.out


def test_in_the_examples_only_the_giant_model_never_starts():
    done = simulate(EXAMPLES)

    assert done.out.startswith("16 of 17 jobs start")
    assert "giant-model: It needs 80 GiB" in done.out
    assert "Note" not in done.err


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"kind": "Job"}, "document 1 needs apiVersion and kind"),
        (job("j", "two"), "Job j: spec.tasks[0].replicas: Expected `int`"),
        (job("j", cpu="lots"), "Job j: spec.tasks[0].template.spec: resource cpu: 'lots' is not"),
        (
            job("j", cpu=-1),
            "Job j: spec.tasks[0].template.spec: resource cpu: must not be negative",
        ),
        (job("j", run_for="soon"), "Job j: spec.tasks[0].template.metadata.annotations: sandbox"),
        (job("j", tolerations="all"), "Job j: spec.tasks[0].template.spec.tolerations: Expected"),
        (job("a"), "Job a is also in jobs.csv, row 2"),
        (
            later(queue("q"), "-1s"),
            "Queue q: metadata.annotations[pyroclast.io/submit-after]: must",
        ),
        (thing("v1", "Node", "n"), "Node n: status.allocatable: must list resources"),
    ],
)
def test_a_bad_object_is_named_with_its_field(folder, body, message):
    Path("bad.yaml").write_text(yaml.safe_dump(body))

    assert simulate("jobs.csv", "bad.yaml").error.startswith(f"bad.yaml: {message}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.yaml", "cannot read absent.yaml"),
        ("--until tomorrow", "--until: 'tomorrow' is not a duration"),
        ("--try-nodes ten", "--try-nodes ten: write it as COUNT or COUNT:NODE"),
        ("--try-nodes 1:node0", "--try-nodes 1:node0: there is no node node0"),
        ("--try-limit cpu=1", "--try-limit cpu=1: write it as QUEUE:RESOURCE=AMOUNT"),
        ("--try-limit taem:cpu=1", "--try-limit taem:cpu=1: there is no queue taem"),
        ("--try-conf jobs.csv", "jobs.csv: line 1: the file must be a mapping"),
        ("--json jobs.csv", "cannot write jobs.csv: it is one of the inputs"),
        ("--html absent/report.html", "cannot write absent/report.html: there is no folder"),
    ],
)
def test_a_bad_flag_is_named(folder, arguments, message):
    assert simulate("cluster.yaml", "jobs.csv", *arguments.split()).error.startswith(message)


def test_what_is_not_simulated_is_said(folder):
    Path("more.yaml").write_text(yaml.safe_dump(thing("v1", "Service", "web")))

    assert "more.yaml: 1 of kind Service (v1) left out" in simulate(folder).err


def test_the_demo_falls_back_on_a_system_without_unix_modules():
    done = subprocess.run(
        [sys.executable, "-c", AS_ON_WINDOWS, "demo"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )

    assert done.returncode == 0, done.stderr
    assert re.search(r"cannot run here.*Falling back to the simulator", done.stdout, re.DOTALL)
    assert "72 of 73 jobs start" in done.stdout
    assert "too-big: It needs 24 GiB" in done.stdout


def test_the_demo_falls_back_without_its_programs_unless_told_not_to(tmp_path):
    fell_back = invoke("pyroclast", "demo", "--programs", tmp_path)
    failed = invoke("pyroclast", "demo", "--programs", tmp_path, "--no-simulate")

    assert (fell_back.code, failed.code) == (0, 255)
    assert re.search(r"lacks etcd.*Falling back.*72 of 73", fell_back.out, re.DOTALL)
    assert "lacks etcd" in failed.err


def names_in(*arguments):
    done = simulate("cluster.yaml", "jobs.csv", "--json", "-", *arguments)
    assert done.code == 0, done.err
    return [work["name"] for work in json.loads(done.out)["setups"][0]["jobs"]], done.err


def test_a_guessed_encoding_is_named(folder):
    Path("jobs.csv").write_bytes("job,duration\n模型训练,1\n".encode("gbk"))
    names, said = names_in()
    assert names == ["模型训练"]
    assert "is read as gb18030" in said


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("big5", "訓練"), ("GBK", "训练"), ("Shift-JIS", "山田"), ("cp1251", "тест"), ("latin1", "é")],
)
def test_the_encoding_can_be_given(folder, encoding, name):
    Path("jobs.csv").write_bytes(f"job,duration\n{name},1\n".encode(encoding))
    assert names_in("--encoding", encoding) == ([name], "")


def test_a_wrong_encoding_is_refused(folder):
    Path("jobs.csv").write_bytes("job,duration\ncafé,1\n".encode("cp1252"))
    arguments = ("cluster.yaml", "jobs.csv", "--encoding")
    assert "jobs.csv: byte 17 is not utf-8 text" in simulate(*arguments, "utf-8").error
    assert "--encoding: 'klingon' is not" in simulate(*arguments, "klingon").error


@pytest.mark.parametrize("flags", ["", "--json -", "--html -", "--try-nodes 1"])
def test_no_control_character_reaches_the_terminal(folder, flags):
    text = "a\x1b[2J\x9b\x7f\x07\u202eb"
    rows = f"job,duration,cpu,priority\n{text},1,1,\n{text},1,99,\nc,1,1,{text}\n"
    Path("jobs.csv").write_text(rows, "utf-8")
    done = simulate("cluster.yaml", "jobs.csv", *flags.split())
    assert "[2J" in done.out
    assert (done.out + done.err).replace("\n", "").isprintable()
    assert names_in()[0][0] == text
