"""`svc`: gives the pods DNS names, lists of each other, and a network of their own."""

from controllers.job.draft import Draft
from controllers.job.plugins.base import Owned, Plugin
from pyroclast.api.core import CONFIG_MAPS, SERVICES
from pyroclast.api.job import Task
from pyroclast.api.job_plugins import SvcArguments
from pyroclast.api.meta import Json, Object, Resource

NETWORK_POLICIES = Resource("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", Object)


class Svc(Plugin[SvcArguments]):
    @property
    def _map_name(self) -> str:
        return f"{self.job.metadata.name}-svc"

    def shape(self, draft: Draft) -> None:
        spec, name = draft.spec, self._map_name
        spec["hostname"] = spec.get("hostname") or draft.metadata["name"]
        spec["subdomain"] = spec.get("subdomain") or self.job.metadata.name
        if self.arguments.inject_hosts_env:
            variables = [
                {"name": key, "valueFrom": {"configMapKeyRef": {"name": name, "key": key}}}
                for task in self.job.spec.tasks
                for key in _variables(task)
            ]
            for container in draft.all_containers:
                container.setdefault("env", []).extend(variables)
        volume = {"name": name, "configMap": {"name": name}}
        draft.mount(volume, {"mountPath": "/etc/volcano"}, draft.all_containers)

    def objects(self) -> list[Owned]:
        name = self.job.metadata.name
        service = {
            "clusterIP": "None",
            "selector": self.selector(),
            "publishNotReadyAddresses": self.arguments.publish_not_ready_addresses,
        }
        owned = [
            Owned(CONFIG_MAPS, self._map_name, data=self._host_lists()),
            Owned(SERVICES, name, service),
        ]
        if not self.arguments.disable_network_policy:
            owned.append(Owned(NETWORK_POLICIES, name, self._policy()))
        return owned

    def _host_lists(self) -> dict[str, str]:
        data = {}
        for task in self.job.spec.tasks:
            hosts = self.hosts(task)
            listed, counted = _variables(task)
            data[f"{task.name.replace('-', '_')}.host"] = "\n".join(hosts)
            data[listed] = ",".join(hosts)
            data[counted] = str(len(hosts))
        return data

    def _policy(self) -> Json:
        members = {"podSelector": {"matchLabels": self.selector()}}
        return members | {"ingress": [{"from": [members]}], "policyTypes": ["Ingress"]}


def _variables(task: Task) -> tuple[str, str]:
    stem = f"VC_{task.name.replace('-', '_').upper()}"
    return f"{stem}_HOSTS", f"{stem}_NUM"
