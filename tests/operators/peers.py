"""Finding other projects' programs, and installing an operator from its own manifests or chart."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from sandbox import programs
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
    supply(sandbox, pod, program)
    documents += map(yaml.safe_dump, [deployment, *beside])
    cluster.kubectl("apply", "--server-side", "-f", "-", stdin="\n---\n".join(documents))
    _await_operators(cluster, [deployment])


def install_chart(sandbox, chart, release, namespace, *options, prepare):
    """Run `helm install`, and then move the chart's Deployments to the real node.

    `prepare(name, pod)` gives the pod template of each Deployment a program to run.
    """
    cluster = Installation(sandbox)
    cluster.kubectl("cordon", NODE_NAME)  # or it would try to pull the chart's images
    place = (f"--kubeconfig={sandbox.kubeconfig}", f"--namespace={namespace}", "--create-namespace")
    command = [programs.tool("helm"), "install", release, chart, *place, *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    listed = cluster.kubectl("get", "deployments", "-n", namespace, "-o", "json")
    deployments = json.loads(listed)["items"]
    for deployment in deployments:
        pod = deployment["spec"]["template"]["spec"]
        _adapt(pod, ())
        prepare(deployment["metadata"]["name"], pod)
        del deployment["metadata"]["resourceVersion"]
        cluster.kubectl("replace", "-f", "-", stdin=json.dumps(deployment))
    _await_operators(cluster, deployments)


def _adapt(pod, flags):
    """For a small, busy node: it asks for no room there, and is not killed for being slow."""
    (container,) = pod["containers"]
    container["args"] = [*container.get("args", []), *flags]
    container["imagePullPolicy"] = "Never"
    container.pop("resources", None)
    container.pop("livenessProbe", None)
    pod["nodeName"] = NODE_NAME
    pod.setdefault("securityContext", {})["runAsUser"] = 65532


def _await_operators(cluster, deployments):
    cluster.sandbox.restart("controller-manager")  # its garbage collector is slow to see new kinds
    for metadata in (each["metadata"] for each in deployments):
        it = ("-n", metadata["namespace"], f"deployment/{metadata['name']}")
        cluster.eventually(lambda it=it: cluster.kubectl("rollout", "status", *it, "--timeout=30s"))


def supply(sandbox, pod, program):
    """Give the node an image with the static program, under the name that the pod asks for."""
    (container,) = pod["containers"]
    path = container.setdefault("command", ["/operator"])[0]
    load_program(sandbox, program, container["image"], path)


def load_program(sandbox, program, image, path):
    """Give the node an image that holds the static program at that path."""
    with tempfile.TemporaryDirectory(dir=sandbox.node) as folder:
        root, archive = Path(folder, "root"), Path(folder, "image.tar")
        inside = root / path.lstrip("/")
        inside.parent.mkdir(parents=True)
        shutil.copy(program, inside)
        images.write_archive(archive, image, root)
        node.load(sandbox, archive)
