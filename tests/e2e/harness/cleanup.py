"""Emptying the shared sandbox after a test, without waiting for the namespace controller."""

import contextlib

from pyroclast.api import names
from pyroclast.api.core import NAMESPACES, NODES, PRIORITY_CLASSES
from pyroclast.api.custom import CUSTOM_RESOURCES
from pyroclast.api.meta import Object, Resource
from pyroclast.api.nodeshard import NODE_SHARDS
from pyroclast.api.pod import PODS
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.queue import QUEUES
from pyroclast.kube import calls
from pyroclast.kube.errors import ApiError

_BUILT_IN_QUEUES = (names.ROOT_QUEUE, names.DEFAULT_QUEUE)
_NAMESPACED = [
    *(each for each in CUSTOM_RESOURCES if each.namespaced and each is not POD_GROUPS),
    PODS,
    POD_GROUPS,
]


def _metadata_only(resource):
    """Tests store objects that their types cannot read."""
    return Resource(
        resource.api_version, resource.kind, resource.plural, Object, resource.namespaced
    )


def close_namespace(client, name):
    """Nothing can be created in a terminating namespace, so what we delete next stays deleted."""
    if namespace := client.get(NAMESPACES, "", name):
        client.delete(NAMESPACES, namespace)


def sweep(client, namespaces):
    """Delete what tests make, and return what was still there."""
    found = []
    for namespace in namespaces:
        for resource in _NAMESPACED:
            found += _delete_all(client, resource, namespace)
    found += _delete_all(client, NODES) + _delete_all(client, NODE_SHARDS)
    return found + delete_queues_and_classes(client)


def delete_queues_and_classes(client):
    """Delete those that tests make, and return what was still there."""
    found = []
    for resource in (QUEUES, PRIORITY_CLASSES):
        for each in client.list(_metadata_only(resource)):
            if each.key not in _BUILT_IN_QUEUES and not each.key.startswith("system-"):
                found.append(f"{resource.kind} {each.key}")
                with contextlib.suppress(ApiError):  # a parent is refused until its children go
                    client.delete(resource, each)
    return found


def _delete_all(client, resource, namespace=""):
    resource = _metadata_only(resource)
    present = client.list(resource, namespace)
    if present:
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        with contextlib.suppress(ApiError):
            client.send(calls.Call("DELETE", calls.path(resource, namespace), options))
    for each in present:
        if each.metadata.deletion_timestamp:
            with contextlib.suppress(ApiError):
                client.patch(resource, each, {"metadata": {"finalizers": None}})
    return [f"{resource.kind} {each.key}" for each in present]
