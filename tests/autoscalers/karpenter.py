"""Karpenter with its kwok provider."""

import json

from pyroclast.api.autoscalers import NODE_POOLS
from pyroclast.api.core import EVENTS
from sandbox.nodes import keys
from tests.autoscalers.pool import GPU, NODE, Pool
from tests.operators.peers import named

_CLASS = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "simulated"}
_OFFERED = {"karpenter.sh/capacity-type": "on-demand", "topology.kubernetes.io/zone": "a"}


class Karpenter(Pool):
    def start(self, most=100, *, scale_down=False):
        program = named("PYROCLAST_KARPENTER", "Karpenter's program with the kwok provider")
        source = named("PYROCLAST_KARPENTER_SOURCE", "Karpenter's source, for its CRDs")
        self._install(source / "pkg/apis/crds", source / "kwok/apis/crds")
        self.cluster.defer(self._remove_objects)
        self._describe_pool(most, "0s" if scale_down else "Never")
        requirements = [{"key": k, "operator": "In", "values": [v]} for k, v in _OFFERED.items()]
        kind = {
            "name": "gpu",
            "architecture": "amd64",
            "operatingSystems": ["linux"],
            "resources": NODE,
            "offerings": [{"Price": 1, "Available": True, "Requirements": requirements}],
        }
        (types := self.folder / "instance-types.json").write_text(json.dumps([kind]))
        flags = "--disable-leader-election", f"--instance-types-file-path={types}"
        self._run(program, *flags, SYSTEM_NAMESPACE="kube-system")
        self.cluster.kubectl("wait", "--for=condition=Ready", "nodepool/gpu", "--timeout=2m")

    def has_spared(self, node):
        """Karpenter removes empty nodes first, and turns to the others only later."""
        events = self.cluster.client.list(EVENTS, fieldSelector=f"involvedObject.name={node}")
        return any("do-not-disrupt" in each.message for each in events)

    def _describe_pool(self, most, consolidate_after):
        metadata = {"name": _CLASS["name"]}
        version = f"{_CLASS['group']}/v1alpha1"
        body = {"apiVersion": version, "kind": _CLASS["kind"], "metadata": metadata}
        self.cluster.kubectl("apply", "-f", "-", stdin=json.dumps(body))
        template = {
            "metadata": {"labels": {keys.SIMULATED: "true"}},
            "spec": {"nodeClassRef": _CLASS, "requirements": []},
        }
        disruption = {"consolidateAfter": consolidate_after, "budgets": [{"nodes": "100%"}]}
        spec = {"template": template, "limits": {GPU: 8 * most}, "disruption": disruption}
        self.cluster.create({"metadata": {"name": "gpu"}, "spec": spec}, NODE_POOLS)

    def _remove_objects(self):
        """Karpenter has been stopped, so its finalizers are taken off by hand."""
        kinds = "nodepools,nodeclaims,nodes"
        if names := self.cluster.kubectl("get", kinds, "-o", "name").stdout.split():
            patch = json.dumps({"metadata": {"finalizers": None}})
            self.cluster.kubectl("patch", *names, "--type=merge", "-p", patch, check=False)
            self.cluster.kubectl("delete", *names, "--ignore-not-found", "--wait=false")
