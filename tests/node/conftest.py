"""One real node, with the image built from the Dockerfile and the installer applied unchanged."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from manifests import BASE_FILE, INSTALL_FILE, MONITORING_FILE
from sandbox import launch
from sandbox.real import node
from tests.manifests.tools import by_name
from tests.node import image
from tests.node.steps import real_node


def monitoring():
    """Less Grafana, for which the node has no image."""
    objects = by_name(MONITORING_FILE.read_text())
    del objects["Deployment/grafana"]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects.values())})


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    with ThreadPoolExecutor() as pool:
        built = pool.submit(image.build, tmp_path_factory.mktemp("image"))
        options = launch.Options(nodes=0, bare=True, real_node=True)
        with real_node(tmp_path_factory.mktemp("node"), options) as installation:
            node.load(installation.sandbox, image.prometheus(tmp_path_factory.mktemp("prometheus")))
            node.load(installation.sandbox, built.result())
            installation.kubectl("apply", "-f", BASE_FILE, "-f", INSTALL_FILE)
            installation.kubectl("apply", "-f", "-", stdin=monitoring())  # now: it scrapes seldom
            installation.await_rollout()
            yield installation
