"""What the tests of `spark-submit` and of the Spark Operator share."""

import json
import re
import tarfile

from pyroclast.api.pod import PODS
from tests.operators import peers
from tests.operators.cluster import FRAMEWORK_PATIENCE


def image():
    return peers.named("PYROCLAST_SPARK_IMAGE", "the archive of Spark's image with Python")


def tag_of(image):
    with tarfile.open(image) as archive:
        return json.load(archive.extractfile("manifest.json"))[0]["RepoTags"][0]


def allow_executors(cluster, account):
    """Let drivers of that service account create their executors."""
    subject = f"--serviceaccount={cluster.namespace}:{account}"
    cluster.kubectl("create", "rolebinding", "spark", "--clusterrole=edit", subject)


def await_pi(cluster, driver, group, history):
    """The driver prints pi, and it and two executors were scheduled as members of the group."""
    cluster.eventually(lambda: cluster.get(PODS, driver))
    cluster.eventually(lambda: cluster.get(PODS, driver).finished, timeout=FRAMEWORK_PATIENCE)
    said = cluster.kubectl("logs", driver).stdout
    assert re.search(r"^Pi is roughly 3\.1", said, re.MULTILINE), said[-3000:]
    bound = {pod.metadata.name: pod for _, pod in history.changes if pod.spec.node_name}
    assert [(pod.spec.scheduler_name, pod.group_key) for pod in bound.values()] == 3 * [
        ("volcano", f"{cluster.namespace}/{group}")
    ]
