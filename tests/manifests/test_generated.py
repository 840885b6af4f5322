"""The generated manifests."""

import pytest
import typer

from cli.main import app
from manifests import FOLDER
from manifests.render import generated_files
from manifests.source import agent, crds, install
from pyroclast.api.custom import CUSTOM_RESOURCES


def of_kind(*kinds):
    return [each for each in (*install.objects(), *agent.objects()) if each["kind"] in kinds]


def undescribed(schema, path):
    for name, field in schema.get("properties", {}).items():
        if not field.get("description") and (path, name) != ("", "metadata"):
            yield f"{path}.{name}"
        yield from undescribed(field, f"{path}.{name}")
    for inner in ("items", "additionalProperties"):
        yield from undescribed(schema[inner], path) if inner in schema else ()


def test_the_files_match_their_source():
    files = generated_files()
    stale = [path.name for path, text in files.items() if path.read_text() != text]

    assert stale == [], "run `make manifests`"
    assert set(FOLDER.glob("crds/*")) <= set(files)


@pytest.mark.parametrize("resource", CUSTOM_RESOURCES, ids=lambda each: each.kind)
def test_every_field_is_described(resource):
    schema = crds.definition(resource)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]

    assert schema["description"]
    assert list(undescribed(schema, "")) == []


def test_only_pod_groups_keep_their_status_in_the_main_resource():
    versions = {d["spec"]["names"]["kind"]: d["spec"]["versions"][0] for d in crds.definitions()}

    assert ["subresources" in versions[kind] for kind in ("Job", "Queue", "PodGroup")] == [
        True,
        True,
        False,
    ]


def test_no_role_has_a_wildcard_or_can_list_secrets():
    for rule in (rule for role in of_kind("Role", "ClusterRole") for rule in role["rules"]):
        assert "*" not in rule["apiGroups"] + rule["resources"] + rule["verbs"]
        assert "secrets" not in rule["resources"] or not {"list", "watch"} & {*rule["verbs"]}


@pytest.mark.parametrize(
    "workload", of_kind("Deployment", "DaemonSet"), ids=lambda w: w["metadata"]["name"]
)
def test_each_container_passes_only_flags_that_its_command_has(workload):
    (container,) = workload["spec"]["template"]["spec"]["containers"]
    command = typer.main.get_command(app)
    for word in (word for word in container["args"] if not word.startswith("-")):
        command = command.commands[word]

    passed = {word.partition("=")[0] for word in container["args"] if word.startswith("-")}
    assert passed <= {flag for parameter in command.params for flag in parameter.opts}
