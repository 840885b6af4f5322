"""cluster-autoscaler with its kwok provider."""

import yaml

from pyroclast.api.autoscalers import STATUS_CONFIG_MAP
from pyroclast.api.core import CONFIG_MAPS
from sandbox.nodes import keys
from tests.autoscalers.pool import NODE, Pool
from tests.operators.peers import named

_NAMESPACE = "kube-system"
_POOL_LABEL = "pool"
_SCALE_DOWN_AT_ONCE = (
    "--scale-down-unneeded-time=2s",
    "--scale-down-delay-after-add=0s",
    "--scale-down-delay-after-delete=0s",
    "--unremovable-node-recheck-timeout=2s",
    "--skip-nodes-with-custom-controller-pods=false",
)


class ClusterAutoscaler(Pool):
    def start(self, most=100, *, scale_down=False):
        program = named("PYROCLAST_CLUSTER_AUTOSCALER", "the program cluster-autoscaler")
        self._install(named("PYROCLAST_CLUSTER_AUTOSCALER_CRDS", "the folder of its CRDs"))
        self._describe_pool(most)
        self._run(
            program,
            f"--kubeconfig={self.cluster.sandbox.kubeconfig}",
            "--cloud-provider=kwok",
            "--address=127.0.0.1:0",
            "--leader-elect=false",
            "--scan-interval=2s",
            "--enable-provisioning-requests",
            "--kube-client-qps=100",
            "--v=2",
            *(_SCALE_DOWN_AT_ONCE if scale_down else ()),
            KWOK_PROVIDER_MODE="local",
            POD_NAMESPACE=_NAMESPACE,
        )
        self.eventually(lambda: "nodeGroups" in self._status())

    def _status(self):
        found = self.cluster.client.get(CONFIG_MAPS, _NAMESPACE, STATUS_CONFIG_MAP)
        return found.data.get("status", "") if found else ""

    def _describe_pool(self, most):
        labels = {_POOL_LABEL: "gpu", keys.SIMULATED: "true", "kubernetes.io/os": "linux"}
        annotations = {"cluster-autoscaler.kwok.nodegroup/max-count": str(most)}
        node = {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": "gpu", "labels": labels, "annotations": annotations},
            "status": {
                "allocatable": NODE,
                "capacity": NODE,
                "conditions": [{"type": "Ready", "status": "False"}],
            },
        }
        settings = {
            "apiVersion": "v1alpha1",
            "readNodesFrom": "configmap",
            "nodegroups": {"fromNodeLabelKey": _POOL_LABEL},
            "nodes": {"skipTaint": True},
            "configmap": {"name": "kwok-provider-templates"},
        }
        templates = {"apiVersion": "v1", "kind": "List", "items": [node]}
        for name, key, value in (
            ("kwok-provider-config", "config", settings),
            ("kwok-provider-templates", "templates", templates),
        ):
            metadata = {"namespace": _NAMESPACE, "name": name}
            body = {"metadata": metadata, "data": {key: yaml.safe_dump(value)}}
            self.cluster.client.apply(CONFIG_MAPS, body)
        self.cluster.defer(
            self.cluster.kubectl, "delete", "-n", _NAMESPACE, "configmap", STATUS_CONFIG_MAP
        )
