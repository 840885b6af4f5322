"""Members of a team, for tests of what is recorded and allowed for each user."""

import json

import yaml

from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.connection import Connection
from tests.cli.invoke import invoke


class Person:
    """A user with the `edit` role in the test's namespace, through a kubeconfig's `as`."""

    def __init__(self, cluster, folder, name, *groups):
        self.name, self._cluster = name, cluster
        cluster.kubectl("create", "rolebinding", name, "--clusterrole=edit", f"--user={name}")
        config = yaml.safe_load(cluster.sandbox.kubeconfig.read_text())
        config["users"][0]["user"] |= {"as": name, "as-groups": list(groups)}
        config["contexts"][0]["context"]["namespace"] = cluster.namespace
        self.kubeconfig = folder / f"kubeconfig-{name}"
        self.kubeconfig.write_text(json.dumps(config))
        self.client = BlockingClient(Connection(str(self.kubeconfig)))
        cluster.eventually(lambda: self.run("job", "list").code == 0)

    def run(self, *arguments):
        return invoke("pyroclast", *arguments, "-k", self.kubeconfig)

    def create(self, resource, body):
        metadata = {"namespace": self._cluster.namespace} | body["metadata"]
        return self.client.create(resource, body | {"metadata": metadata})
