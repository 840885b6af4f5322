"""A file gives a clean one's result however it was saved, or a message that names the cause."""

import json

import pytest
import yaml

from admission.resource_groups import read_resource_groups
from pyroclast.api.documents import DocumentError, read_settings
from pyroclast.kube.connection import Connection
from pyroclast.kube.errors import ConfigError
from sandbox import launch
from sandbox.errors import SandboxError
from scheduler.config.parsing import CONFIG_KEY
from scheduler.config.review import review
from scheduler.devices.vgpu.settings import DeviceConfigError, read_device_config
from simulator.input import reading
from simulator.input.scenario import Scenario
from simulator.input.snapshot import SCHEDULER_CONFIG_MAP

CONF = "actions: allocate\ntiers:\n- plugins:\n  - name: gang\n"
CONFIG_MAP = {
    "kind": "ConfigMap",
    "apiVersion": "v1",
    "metadata": {"name": SCHEDULER_CONFIG_MAP},
    "data": {CONFIG_KEY: CONF},
}
FORMS = {
    "plain": CONF,
    "ConfigMap": yaml.safe_dump(CONFIG_MAP, sort_keys=False),
    "ConfigMap as JSON": json.dumps(CONFIG_MAP),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_simulate_takes_the_configurations_that_config_check_takes(tmp_path, form, encoding):
    (path := tmp_path / "conf.txt").write_text(FORMS[form], encoding, newline="\r\n")
    reading.read_configuration(scenario := Scenario(), path)
    assert scenario.configuration.splitlines() == CONF.splitlines()


def test_the_sandbox_names_a_configuration_that_is_not_unicode(tmp_path):
    (path := tmp_path / "conf").write_text(f"{CONF}# caf\u00e9\n", "cp1252")
    with pytest.raises(SandboxError, match="conf: line 5: this is not UTF-8 text"):
        launch.up(tmp_path / "sandbox", launch.Options(scheduler_conf=path))


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        (CONF.replace("  - name", "\t- name"), 4, "indent with spaces, not tabs"),
        (CONF.replace(": allocate", ":\u00a0allocate"), 1, "not a no-break space"),
        (f"```yaml\n{CONF}```\n", 1, "remove the Markdown fence"),
    ],
    ids=["tab", "no-break space", "fence"],
)
def test_a_typing_mistake_in_the_schedulers_configuration_is_named(text, line, advice):
    (problem,) = review(text).problems
    assert problem.line == line
    assert advice in problem.cause


def test_a_folder_gives_files_named_in_capitals_but_not_those_that_macos_adds(tmp_path):
    (tmp_path / "JOBS.CSV").write_text("job,duration\na,1\n")
    (tmp_path / "._jobs.csv").write_bytes(b"\0\5\x16\7\0\2\0\0Mac OS X")
    reading.read_files(scenario := Scenario(), [tmp_path])
    assert [each.key for each in scenario.documents] == ["default/a"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("kind: Config\n".encode("utf-16"), "it is not UTF-8 text; save it as UTF-8"),
        (b"kind: Config\nusers:\n\t- name: a\n", "line 3 is not valid YAML"),
    ],
    ids=["utf-16", "tab"],
)
def test_a_kubeconfig_is_refused_with_the_cause(tmp_path, data, cause):
    (tmp_path / "config").write_bytes(data)
    with pytest.raises(ConfigError, match=cause):
        Connection(tmp_path / "config")


DOUBLING = "[&a0 [x, x], " + ", ".join(f"&a{n + 1} [*a{n}, *a{n}]" for n in range(40)) + "]"


@pytest.mark.parametrize(
    "value", ["!!bool maybe", "!!int ''", "&a [*a]", pytest.param(DOUBLING, id="2^40 aliases")]
)
def test_yaml_that_has_no_value_is_refused_with_its_line(tmp_path, value):
    (path := tmp_path / "conf").write_text(text := f"a: 1\nb: {value}\n")
    with pytest.raises(DeviceConfigError, match="line 2: "):
        read_device_config(text)
    with pytest.raises(ValueError, match="conf: line 2: "):
        read_resource_groups(path)


def test_settings_are_read_as_go_reads_them():
    text = "---\na: 1\na: 2\nday: 2027-13-45\n8080: 12:30\n---\n"
    assert read_settings(text) == {"a": 2, "day": "2027-13-45", "8080": "12:30"}
    assert read_settings("# nothing\n") == {}


@pytest.mark.parametrize("text", ["- a: 1\n", "a: 1\n---\nb: 2\n", "words"])
def test_settings_are_one_mapping(text):
    with pytest.raises(DocumentError, match="expected one document"):
        read_settings(text)
