"""Configurations in Volcano's format: what is refused, what is skipped, and what is added."""

import json
import re

import pytest

from scheduler.config.arguments import ConfigurationError
from scheduler.config.assembly import assemble
from scheduler.config.review import review
from scheduler.plugins import catalogue
from tests.cli.invoke import invoke
from tests.scheduler.world import World, conf

HEAD = 'actions: "enqueue, allocate"\ntiers:\n- plugins:\n'


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "line 1: the file must be a mapping"),
        ("actions: [", "line 1: not valid YAML"),
        ("actions: allocate\nactions: allocate", "line 1: actions is given twice"),
        (
            "\nactions: enqueue, alocate",
            "line 2: there is no action alocate; did you mean allocate?",
        ),
        ("actions: allocate\ntier: []", "line 2: tier is not known here; did you mean tiers?"),
        (HEAD + "  - name: gagn", "line 4: there is no plugin gagn; did you mean gang?"),
        (HEAD + "  - name: gang\n  - name: gang", "line 5: plugin gang is listed twice"),
        (
            HEAD + "  - name: gang\n    enableJobOrder: 3",
            "line 5: gang: enableJobOrder must be true",
        ),
        (HEAD + "  - name: proportion\n  - name: capacity", "line 5: capacity: another plugin"),
        (
            HEAD + "  - name: sla\n    arguments:\n      sla-waiting-time: soon",
            "line 6: sla: argument sla-waiting-time: 'soon' is not a duration",
        ),
        (
            HEAD + "  - name: deviceshare\n    arguments:\n      deviceshare.VGPUEnabled: true",
            "line 6: deviceshare: argument deviceshare.VGPUEnabled: not known; did you mean",
        ),
        (
            "actions: allocate\nconfigurations:\n- name: allocate\n  arguments: {firstInLine: 0}",
            "line 4: allocate: argument firstInLine: must be between 1",
        ),
    ],
)
def test_assembly_takes_no_mistake_and_gives_its_line_and_cause(text, error):
    with pytest.raises(ConfigurationError) as refusal:
        assemble(text)
    assert str(refusal.value).startswith(error)


def test_a_plugin_that_lacks_what_it_needs_is_used_with_a_warning():
    source, action = sorted(assemble(conf("rescheduling")).warnings)
    assert ("no source in metrics" in source, "without the action shuffle" in action) == (
        True,
        True,
    )


@pytest.mark.parametrize("switch", ["enableJobOrder", "enabledJobOrder"])
def test_a_switch_takes_a_plugin_out_of_one_role(switch):
    world = World(conf({"name": "priority", switch: False}))
    world.job("older", cpu=1)
    world.job("urgent", cpu=1, priority=9)
    world.run().node(cpu=1)
    assert world.run().running() == {"older": 1}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a package whose class `Theirs`, with this body, is the plugin of that name."""

    def install(name, body):
        module = tmp_path.name
        (tmp_path / f"{module}.py").write_text(
            f"from scheduler.engine.protocols import Plugin\nclass Theirs(Plugin):\n {body}\n"
        )
        installed = tmp_path / f"{module}-1.0.dist-info"
        installed.mkdir()
        (installed / "METADATA").write_text(f"Name: {module}\nVersion: 1.0\n")
        (installed / "entry_points.txt").write_text(
            f"[{catalogue.ENTRY_POINT_GROUP}]\n{name} = {module}:Theirs\n"
        )
        monkeypatch.syspath_prepend(tmp_path)
        catalogue.available.cache_clear()

    yield install
    catalogue.available.cache_clear()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1 / 0", "plugin theirs cannot be loaded: division by zero"),
        ("def __init__(self, *_): 1 / 0", "plugin theirs cannot start: ZeroDivisionError"),
        (
            "def __init__(self, _, arguments): raise arguments.error('url', 'is required')",
            "plugin theirs cannot start: theirs: argument url: is required",
        ),
    ],
)
def test_a_plugin_that_cannot_start_is_left_out(install, body, cause):
    install("theirs", body)
    reviewed = review(conf("theirs"))
    assert [problem.cause[: len(cause)] for problem in reviewed.problems] == [cause]
    assert reviewed.text == review(conf()).text


@pytest.mark.parametrize("name", ["newest-first", "extender"])
def test_another_package_adds_a_plugin_or_replaces_one(install, name):
    install(name, "def rank_group(self, group): return (-group.arrival,)")
    world = World(conf(name))
    world.job("older", cpu=1)
    world.job("newer", cpu=1)
    world.run().node(cpu=1)
    assert world.run().running() == {"newer": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_config_check_accepts_a_file_however_it_was_saved(tmp_path, encoding):
    file = tmp_path / "scheduler.conf"
    file.write_text(HEAD + "  - name: rescheduling\n", encoding=encoding, newline="\r\n")
    result = invoke("pyroclast", "config", "check", file)
    assert (result.code, result.out) == (0, f"{file} is a valid configuration\n")
    assert "line 4: plugin rescheduling knows no node's load" in result.err


@pytest.mark.parametrize(
    "plugin", ["cce-gpu", "binpack\n    arguments: {a: 1}", "gang\n    size: 3"]
)
def test_config_check_fails_on_what_the_scheduler_would_only_warn_of(tmp_path, plugin):
    (file := tmp_path / "scheduler.conf").write_text(f"{HEAD}  - name: {plugin}\n")
    assert invoke("pyroclast", "config", "check", file).error.startswith(f"{file}: line ")


def test_config_check_lists_every_problem(tmp_path):
    (file := tmp_path / "scheduler.conf").write_text(
        "actions: allocate, premept, shuffle\n"
        "tiers:\n"
        "- plugins:\n"
        "  - name: gagn\n"
        "  - name: binpack\n"
        "    enableNodeOrder: 3\n"
        "    arguments:\n"
        "      binpack.cpu: lots\n"
        "      binpack.memory: -1\n"
        "      binpack.gpu: 1\n"
    )
    result = invoke("pyroclast", "config", "check", file)
    found = re.findall(r"^(\w+): .*?: line (\d+)", result.err, re.M)
    assert (result.code, result.out) == (255, "")
    assert found == [("Error", line) for line in ("1", "4", "6", "8", "9", "10")]


def test_config_check_looks_inside_a_config_map(tmp_path):
    file = tmp_path / "map.yaml"
    file.write_text("kind: ConfigMap\ndata:\n  volcano-scheduler.conf: |\n    actions: alocate\n")
    error = invoke("pyroclast", "config", "check", file).error
    assert error.startswith(f"{file}, in volcano-scheduler.conf: line 1: there is no action")


VOLCANOS_ACTIONS = (
    "enqueue, allocate, backfill, preempt, reclaim, gangpreempt, gangreclaim, shuffle"
)
VOLCANOS_PLUGINS = """binpack cdp conformance deviceshare drf extender gang network-topology-aware
nodegroup nodeorder numa-aware overcommit pdb predicates priority rescheduling resource-strategy-fit
resourcequota sla task-topology tdm usage"""


@pytest.mark.parametrize("shares", ["proportion", "capacity"])
def test_config_check_accepts_every_plugin_and_action_of_volcano_1_15(tmp_path, shares):
    plugins = [{"name": name} for name in (*VOLCANOS_PLUGINS.split(), shares)]
    metrics = {"type": "prometheus_adaptor"}
    text = json.dumps(
        {"actions": VOLCANOS_ACTIONS, "tiers": [{"plugins": plugins}], "metrics": metrics}
    )
    (file := tmp_path / "scheduler.conf").write_text(text)
    result = invoke("pyroclast", "config", "check", file)
    assert (result.code, result.err) == (0, "")
