"""Configurations in Volcano's format: what is refused, what is skipped, and what is added."""

import pytest

from scheduler.config.arguments import ConfigurationError
from scheduler.config.assembly import assemble
from scheduler.plugins import catalogue
from tests.cli.invoke import invoke
from tests.scheduler.world import World, conf

HEAD = 'actions: "enqueue, allocate"\ntiers:\n- plugins:\n'


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "line 1: the file must be a mapping"),
        ("actions: [", "line 1: not valid YAML"),
        ("actions: allocate\nactions: allocate", "line 2: actions is given twice"),
        (
            "\nactions: enqueue, alocate",
            "line 2: there is no action alocate; did you mean allocate?",
        ),
        ("actions: enqueue", "line 1: without the action allocate"),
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
        (HEAD + "  - name: numa-aware", "line 4: plugin numa-aware is not built"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(text, error):
    with pytest.raises(ConfigurationError) as refusal:
        assemble(text)
    assert str(refusal.value).startswith(error)


def test_what_is_not_built_is_skipped_aloud_if_it_forbids_nothing_or_is_waived():
    waived = {"name": "tdm", "arguments": {"pyroclast.waive": True}}
    assembled = assemble(conf("rescheduling", waived, actions="shuffle"))
    assert assembled.skipped == ["shuffle", "rescheduling", "tdm"]
    assert all("is not built, and is skipped" in warning for warning in assembled.warnings)


@pytest.mark.parametrize("switch", ["enableJobOrder", "enabledJobOrder"])
def test_a_switch_takes_a_plugin_out_of_one_role(switch):
    world = World(conf({"name": "priority", switch: False}))
    world.job("older", cpu=1)
    world.job("urgent", cpu=1, priority=9)
    world.run().node(cpu=1)
    assert world.run().running() == {"older": 1}


def test_another_package_adds_a_plugin_through_the_entry_point(tmp_path, monkeypatch, request):
    (tmp_path / "newest_first.py").write_text(
        "from scheduler.engine.protocols import Plugin\n"
        "class NewestFirst(Plugin):\n"
        "    def rank_group(self, group):\n"
        "        return (-group.arrival,)\n"
    )
    installed = tmp_path / "newest_first-1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: newest-first\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text(
        f"[{catalogue.ENTRY_POINT_GROUP}]\nnewest-first = newest_first:NewestFirst\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    catalogue.available.cache_clear()
    request.addfinalizer(catalogue.available.cache_clear)
    world = World(conf("newest-first"))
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
    assert "line 4: plugin rescheduling is not built" in result.err


def test_config_check_looks_inside_a_config_map(tmp_path):
    file = tmp_path / "map.yaml"
    file.write_text("kind: ConfigMap\ndata:\n  volcano-scheduler.conf: |\n    actions: alocate\n")
    error = invoke("pyroclast", "config", "check", file).error
    assert error.startswith(f"{file}, in volcano-scheduler.conf: line 1: there is no action")
