"""Finding other projects' programs, and installing an operator from its own manifests."""

import os
import shutil
from pathlib import Path

import pytest
import yaml

from sandbox.real import images, node
from sandbox.real.settings import NODE_NAME
from tests.node.steps import Installation


def named(variable, what):
    """The path in that environment variable. Without one, the test is skipped."""
    if not (value := os.environ.get(variable)):
        pytest.skip(f"set {variable} to {what}")
    if not Path(value).exists():
        pytest.fail(f"{variable}: there is no {value}", pytrace=False)
    return Path(value).resolve()


def install(sandbox, program, kustomization, *flags, beside=()):
    """Run a static program as the kustomization's Deployment, on the real node."""
    cluster = Installation(sandbox)
    documents = cluster.kubectl("kustomize", kustomization).split("\n---\n")
    (text,) = (each for each in documents if "\nkind: Deployment\n" in each)
    documents.remove(text)  # the rest stay text: the CRDs run to megabytes
    deployment = yaml.safe_load(text)
    pod = deployment["spec"]["template"]["spec"]
    _adapt(pod, flags)
    (container,) = pod["containers"]
    load_program(sandbox, program, container["image"], container["command"][0])
    documents += map(yaml.safe_dump, [deployment, *beside])
    cluster.kubectl("apply", "--server-side", "-f", "-", stdin="\n---\n".join(documents))
    sandbox.restart("controller-manager")  # its garbage collector is slow to notice new kinds
    it = ("-n", deployment["metadata"]["namespace"], f"deployment/{deployment['metadata']['name']}")
    cluster.eventually(lambda: cluster.kubectl("rollout", "status", *it, "--timeout=30s"))


def _adapt(pod, flags):
    """For a small, busy node: it asks for no room there, and is not killed for being slow."""
    (container,) = pod["containers"]
    container["args"] = [*container.get("args", []), *flags]
    container.pop("resources", None)
    container.pop("livenessProbe", None)
    pod["nodeName"] = NODE_NAME
    pod.setdefault("securityContext", {})["runAsUser"] = 65532


def load_program(sandbox, program, image, path):
    """Give the node an image that holds the static program at that path."""
    root, archive = sandbox.node / "operator", sandbox.node / "operator.tar"
    root.mkdir(exist_ok=True)
    shutil.copy(program, root / path.lstrip("/"))
    images.write_archive(archive, image, root)
    node.load(sandbox, archive)
