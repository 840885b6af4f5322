"""The spec of a pod that never runs, and only tells an autoscaler what must fit."""

import hashlib

import msgspec

from pyroclast.api.meta import Json, to_json
from pyroclast.api.quantity import resource_list
from scheduler.engine.autoscaling.pod_sets import PodSet

_IMAGE = "pause"
_LOCKED_DOWN = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def anywhere(pods: PodSet) -> Json:
    """With the requests and the choice of nodes, which mean the same in every namespace."""
    like, requests = pods.like.spec, resource_list(pods.requests)
    container = {
        "name": "main",
        "image": _IMAGE,
        "resources": {"requests": requests, "limits": requests},
        "securityContext": _LOCKED_DOWN,
    }
    spec = {
        "containers": [container],
        "automountServiceAccountToken": False,
        "nodeSelector": like.node_selector,
        "tolerations": [to_json(each) for each in like.tolerations],
    }
    if like.affinity and like.affinity.node_affinity:
        spec["affinity"] = {"nodeAffinity": to_json(like.affinity.node_affinity)}
    return spec


def in_its_namespace(pods: PodSet) -> Json:
    """Also with its claims, its host ports and its rules about other pods."""
    like, spec = pods.like.spec, anywhere(pods)
    if like.affinity:
        spec["affinity"] = to_json(like.affinity)
    # Our types leave out their defaults, and the API server has none for these two fields.
    spec["topologySpreadConstraints"] = [
        to_json(each) | {"maxSkew": each.max_skew, "whenUnsatisfiable": each.when_unsatisfiable}
        for each in like.topology_spread_constraints
    ]
    spec["volumes"] = [to_json(each) for each in like.volumes if each.persistent_volume_claim]
    spec["resourceClaims"] = [to_json(each) for each in like.resource_claims]
    ports = (port for container in like.containers for port in container.ports)
    spec["containers"][0]["ports"] = [to_json(port) for port in ports if port.host_port]
    return spec


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:10]
