"""The calls that other projects' operators make. A ConfigMap stands for their custom resource."""

import json

from pyroclast.api import names
from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.meta import Object, Resource
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.kube import calls
from pyroclast.kube.errors import ConflictError
from tests.e2e.harness import builders

BATCH_JOBS = Resource("batch/v1", "Job", "jobs", Object)


class Workload:
    """One custom resource with its PodGroup. Every pod asks for one CPU unless told otherwise."""

    def __init__(self, cluster, group):
        self.cluster = cluster
        self.group = group
        self._resource = cluster.create({"metadata": {"name": group}}, CONFIG_MAPS)
        self.owners = [CONFIG_MAPS.owner_reference(self._resource)]

    def create_group(self, min_member, cpu=None, *, status=None, **spec):
        resources = {"minResources": {"cpu": str(cpu)}} if cpu else {}
        body = builders.pod_group(self.group, min_member, **resources | spec)
        body["metadata"]["ownerReferences"] = self.owners
        return self.cluster.create(body | ({"status": status} if status else {}))

    def apply_group(self, spec, owners=()):
        metadata = {
            "name": self.group,
            "namespace": self.cluster.namespace,
            "ownerReferences": owners,
        }
        body = {
            "apiVersion": POD_GROUPS.api_version,
            "kind": "PodGroup",
            "metadata": metadata,
            "spec": spec,
        }
        return self.cluster.client.apply(POD_GROUPS, body, "operator")

    def update_group(self, **spec):
        """A typed client's full update, status and all. None leaves a field out."""
        where = calls.path(POD_GROUPS, self.cluster.namespace, self.group)
        while True:
            body = self.cluster.raw(POD_GROUPS, self.group)
            body["spec"] = {k: v for k, v in (body["spec"] | spec).items() if v is not None}
            try:
                return json.loads(self.cluster.client.send(calls.Call("PUT", where, body)))
            except ConflictError:
                continue

    def delete_group(self):
        self.cluster.client.delete(POD_GROUPS, self.cluster.get(POD_GROUPS, self.group))

    def create_pods(self, *suffixes, cpu=1, **options):
        """A pod's role is its suffix, less any digits."""
        made = []
        for suffix in suffixes:
            role = {names.TASK_SPEC: suffix.rstrip("0123456789")}
            body = builders.pod(
                self.name(suffix), group=self.group, cpu=cpu, annotations=role, **options
            )
            body["metadata"]["ownerReferences"] = self.owners
            made.append(self.cluster.create(body))
        return made

    def create_batch_job(self, suffix, *, grouped=True, cpu=1):
        group = {names.GROUP_NAME: self.group} if grouped else {}
        template = builders.template(cpu=cpu, annotations=group, schedulerName=names.SCHEDULER_NAME)
        metadata = {"name": self.name(suffix), "ownerReferences": self.owners}
        return self.cluster.create(
            {"metadata": metadata, "spec": {"template": template}}, BATCH_JOBS
        )

    def delete_pods(self, *suffixes):
        for suffix in suffixes:
            self.cluster.client.delete(PODS, self.cluster.get(PODS, self.name(suffix)))
        self.cluster.eventually(
            lambda: not any(self.cluster.get(PODS, self.name(s)) for s in suffixes)
        )

    def delete(self):
        """Delete the custom resource, and leave the rest to the garbage collector."""
        self.cluster.client.delete(CONFIG_MAPS, self._resource)

    def name(self, suffix):
        return f"{self.group}-{suffix}"

    def pods(self):
        return [pod for pod in self.cluster.pods() if pod.metadata.name.startswith(self.name(""))]

    def bound(self):
        return [pod.metadata.name for pod in self.pods() if pod.spec.node_name]

    def await_running(self, count):
        """Wait until just so many of its pods run, and return their UIDs."""
        __tracebackhide__ = True

        def running():
            return {pod.metadata.uid for pod in self.pods() if pod.status.phase == "Running"}

        self.cluster.eventually(lambda: len(running()), count)
        return running()

    def await_phase(self, phase):
        __tracebackhide__ = True
        return self.cluster.await_phase(POD_GROUPS, self.group, phase)

    def await_refusal(self, *causes):
        """Wait until the scheduler has turned the group down, and see that no pod was bound."""
        __tracebackhide__ = True

        def refused():
            conditions = self.cluster.get(POD_GROUPS, self.group).status.conditions
            return any(each.status == "True" and each.reason in causes for each in conditions)

        self.cluster.eventually(refused)
        assert self.bound() == []
