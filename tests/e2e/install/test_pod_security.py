"""The installer's namespace warns of any workload that is not `restricted`."""

import json

from sandbox.install import installed_objects
from tests.manifests.tools import pod_of


def test_every_workload_is_restricted(cluster):
    def warnings(body):
        trial = ("create", "--dry-run=server", "-f", "-")
        done = cluster.sandbox.kubectl(*trial, stdin=json.dumps(body))
        assert done.returncode == 0, done.stderr
        return done.stderr

    workloads = [each for each in installed_objects() if each["kind"] == "Deployment"]
    assert len(workloads) == 4
    for body in workloads:
        assert warnings(body) == ""
        pod_of(body)["containers"][0]["securityContext"]["allowPrivilegeEscalation"] = True
        assert 'would violate PodSecurity "restricted' in warnings(body)
