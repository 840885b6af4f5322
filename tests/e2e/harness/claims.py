"""Dynamic resource allocation in the shared sandbox. What is made here is deleted after a test."""

import contextlib

import pytest

from pyroclast.api.pod import PODS
from pyroclast.api.resource_claims import CLAIM_TEMPLATES, RESOURCE_CLAIMS
from pyroclast.api.resource_slices import DEVICE_CLASSES, RESOURCE_SLICES
from pyroclast.kube.errors import KubeError
from scheduler.devices.dra.requests import keys_in_use
from tests.e2e.harness import versions
from tests.scheduler.devices.dra.allocator.objects import claim, request, resource_slice


class Claims:
    def __init__(self, cluster, *, gated=False):
        """`gated` skips the test unless the parts of DRA that are behind feature gates are on."""
        versions.require(cluster.sandbox, "dynamic resource allocation")
        self.cluster = cluster
        cluster.defer(self._delete_claims)
        gpu = self.device_class("gpu", extendedResourceName="example.com/gpu")
        if gated and not gpu.spec.extended_resource_name:
            pytest.skip("needs the feature gates of dynamic resource allocation")

    def publish(self, resource, body):
        made = self.cluster.create(body, resource)
        self.cluster.defer(self.cluster.client.delete, resource, made)
        return made

    def device_class(self, name, **spec):
        return self.publish(DEVICE_CLASSES, {"metadata": {"name": name}, "spec": spec})

    def add_node(self, name, devices, **options):
        self.publish(RESOURCE_SLICES, resource_slice(name, devices, pool=name))
        return self.cluster.add_node(name, **options)

    def template(self, name, *requests, **more):
        spec = {"spec": claim(*requests or [request("gpu")], **more)}
        return self.cluster.create({"metadata": {"name": name}, "spec": spec}, CLAIM_TEMPLATES)

    def claim(self, name, *requests, **more):
        spec = claim(*requests or [request("gpu")], **more)
        return self.cluster.create({"metadata": {"name": name}, "spec": spec}, RESOURCE_CLAIMS)

    def of(self, pod):
        names = (key.partition("/")[2] for key in keys_in_use(self.cluster.get(PODS, pod)))
        return [self.cluster.get(RESOURCE_CLAIMS, name) for name in names]

    def devices(self, claims=None):
        """As `pool/device`, in order: those that these claims hold, or else the namespace's."""
        claims = self.cluster.list(RESOURCE_CLAIMS) if claims is None else claims
        allocations = filter(None, (each.status.allocation for each in claims))
        return sorted(f"{r.pool}/{r.device}" for a in allocations for r in a.devices.results)

    def _delete_claims(self):
        """Otherwise their devices would still be in use when the next test begins."""
        client = self.cluster.client
        for each in self.cluster.list(PODS):
            client.delete(PODS, each, gracePeriodSeconds=0)
        for each in self.cluster.list(RESOURCE_CLAIMS):
            client.delete(RESOURCE_CLAIMS, each)
            with contextlib.suppress(KubeError):
                client.patch(RESOURCE_CLAIMS, each, {"metadata": {"finalizers": None}})
