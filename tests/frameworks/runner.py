"""Running an example's Job on the real node."""

import json

import yaml

from pyroclast.api.job import JOBS
from sandbox.real import images, node
from tests.e2e.examples.seen import EXAMPLES
from tests.frameworks.images import RECIPES

_PATIENCE = 600


def example(name):
    """The example's Job, asking for so little CPU that one small machine holds all of its pods."""
    job = json.loads(json.dumps(yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text())))
    for task in job["spec"]["tasks"]:
        container(job, task["name"])["resources"].setdefault("requests", {})["cpu"] = "100m"
    return job


def task(job, name):
    return next(each for each in job["spec"]["tasks"] if each["name"] == name)


def container(job, task_name):
    return task(job, task_name)["template"]["spec"]["containers"][0]


class Runner:
    def __init__(self, installation):
        self.cluster = installation
        self._loaded = set()

    def load(self, image):
        if image not in self._loaded:
            node.load(self.cluster.sandbox, RECIPES[image].archive())
            self._loaded.add(image)

    def load_busybox(self, tag):
        folder = self.cluster.sandbox.node
        images.write_archive(folder / "retagged.tar", tag, folder / "busybox")
        node.load(self.cluster.sandbox, folder / "retagged.tar")

    def run(self, image, job, *pods):
        """Run the Job, which must complete with no restart. Return each pod's lines of output."""
        cluster, name = self.cluster, job["metadata"]["name"]
        self.load(image)
        cluster.kubectl("create", "-f", "-", stdin=json.dumps(job))
        try:
            phase = cluster.eventually(lambda: self._outcome(name), timeout=_PATIENCE)
            assert phase == "Completed", cluster.describe()
            return [cluster.kubectl("logs", f"{name}-{pod}").splitlines() for pod in pods]
        finally:
            cluster.kubectl("delete", "vcjob", name, "--cascade=foreground", "--timeout=3m")

    def _outcome(self, name):
        job = self.cluster.client.get(JOBS, "default", name)
        if job.status.retry_count:
            return "Restarted"
        return job.phase if job.phase in ("Completed", "Failed") else None
