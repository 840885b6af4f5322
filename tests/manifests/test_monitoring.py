"""No known password, and no lack of one, grants anything in the monitoring stack."""

import configparser
import re
import subprocess
from base64 import b64decode
from pathlib import PurePosixPath

import pytest

from manifests import MONITORING_FILE
from manifests.source.monitoring import panels, stack
from tests.manifests.tools import by_name, pod_of, rendered


@pytest.fixture(scope="module", params=["file", "chart"])
def objects(request):
    if request.param == "chart":
        return rendered(custom={"metrics_enable": True})
    return by_name(MONITORING_FILE.read_text())


def grafana_settings(objects):
    mounts = pod_of(objects["Deployment/grafana"])["containers"][0]["volumeMounts"]
    (key,) = (each["subPath"] for each in mounts if each["mountPath"] == "/etc/grafana/grafana.ini")
    settings = configparser.ConfigParser()
    settings.read_string(objects["ConfigMap/grafana"]["data"][key])
    return settings


def test_each_grafana_pod_makes_a_password_of_its_own_and_keeps_it(objects, tmp_path):
    pod = pod_of(objects["Deployment/grafana"])
    (init,) = pod["initContainers"]
    named = grafana_settings(objects)["security"]["admin_password"]
    file = PurePosixPath(re.fullmatch(r"\$__file\{(.*)\}", named)[1])
    assert str(file.parent) == init["workingDir"] == init["volumeMounts"][0]["mountPath"]
    assert init["volumeMounts"][0] in pod["containers"][0]["volumeMounts"]

    def password(volume):
        (folder := tmp_path / volume).mkdir(exist_ok=True)
        done = subprocess.run(init["command"], cwd=folder, check=True, capture_output=True)
        assert done.stdout + done.stderr == b""
        return b64decode((folder / file.name).read_text())

    assert password("one") == password("one") != password("other")
    assert len(password("one")) == 24


def test_grafana_serves_nobody_who_has_not_signed_in(objects):
    settings = grafana_settings(objects)
    assert not settings.getboolean("auth.anonymous", "enabled")
    assert not settings.getboolean("users", "allow_sign_up")
    assert not settings.getboolean("metrics", "enabled")
    assert pod_of(objects["Deployment/grafana"])["automountServiceAccountToken"] is False


@pytest.mark.parametrize("server", ["grafana", "prometheus"])
def test_only_pods_of_their_own_namespace_reach_the_servers(objects, server):
    policy, deployment = objects["NetworkPolicy/same-namespace"], objects[f"Deployment/{server}"]
    (selector,) = policy["spec"]["podSelector"]["matchExpressions"]
    labels = deployment["spec"]["template"]["metadata"]["labels"]
    assert labels[selector["key"]] in selector["values"]
    assert policy["metadata"]["namespace"] == deployment["metadata"]["namespace"]
    assert policy["spec"]["ingress"] == [{"from": [{"podSelector": {}}]}]
    assert objects[f"Service/{server}"]["spec"]["type"] == "ClusterIP"


def test_new_files_replace_the_pod_of_that_server_alone(monkeypatch):
    def templates():
        deployments = (each for each in stack.objects() if each["kind"] == "Deployment")
        return {each["metadata"]["name"]: each["spec"]["template"] for each in deployments}

    before = templates()
    monkeypatch.setattr(panels, "PANELS", panels.PANELS[1:])
    assert [name for name, now in templates().items() if now != before[name]] == ["grafana"]
