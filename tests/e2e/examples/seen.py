"""What a container would see on a real node, worked out from its pod as a kubelet would."""

import base64
import re
from pathlib import Path

from pyroclast.api.core import CONFIG_MAPS, SECRETS, SERVICES
from pyroclast.api.pod import PODS

EXAMPLES = Path(__file__).parents[3] / "examples"


class Seen:
    """The first container of a pod."""

    def __init__(self, cluster, name):
        self._cluster = cluster
        pod = cluster.raw(PODS, name)
        self.labels, self.spec = pod["metadata"]["labels"], pod["spec"]
        self.container = self.spec["containers"][0]
        self.command = " ".join(self.container["command"])
        self.env = {each["name"]: self._value(each) for each in self.container.get("env", [])}

    def _value(self, variable):
        source = variable.get("valueFrom", {})
        if reference := source.get("configMapKeyRef"):
            return self._cluster.get(CONFIG_MAPS, reference["name"]).data[reference["key"]]
        if reference := source.get("fieldRef"):
            return self.labels[
                re.fullmatch(r"metadata.labels\['(.*)'\]", reference["fieldPath"])[1]
            ]
        return variable.get("value", "")

    @property
    def unset(self):
        """The upper-case variables that its command uses and nothing sets."""
        return set(re.findall(r"\$\{?([A-Z_]+)", self.command)) - self.env.keys()

    def file(self, path):
        path = Path(path)
        (mount,) = (
            m for m in self.container["volumeMounts"] if Path(m["mountPath"]) == path.parent
        )
        (volume,) = (each for each in self.spec["volumes"] if each["name"] == mount["name"])
        if "configMap" in volume:
            return self._cluster.get(CONFIG_MAPS, volume["configMap"]["name"]).data[path.name]
        inside = str(Path(mount.get("subPath", "")) / path.name)
        (key,) = (item["key"] for item in volume["secret"]["items"] if item["path"] == inside)
        secret = self._cluster.get(SECRETS, volume["secret"]["secretName"])
        return base64.b64decode(secret.data[key]).decode()

    def behind(self, service):
        """Whether the Service of that name selects this pod."""
        selector = self._cluster.raw(SERVICES, service)["spec"]["selector"]
        return selector.items() <= self.labels.items()

    @property
    def address(self):
        """The name that cluster DNS gives it, which takes a headless Service."""
        service = self.spec["subdomain"]
        assert self.behind(service)
        assert self._cluster.raw(SERVICES, service)["spec"]["clusterIP"] == "None"
        return f"{self.spec['hostname']}.{service}"
