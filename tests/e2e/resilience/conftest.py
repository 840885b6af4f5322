import json

import pytest


@pytest.fixture
def tenant(cluster):
    """Runs kubectl as an editor of the test's namespace, and returns its complaint."""
    cluster.kubectl("create", "rolebinding", "tenant", "--clusterrole=edit", "--user=tenant")

    def kubectl(*arguments, body=None):
        stdin = json.dumps(body) if body else ""
        return cluster.kubectl("--as=tenant", *arguments, stdin=stdin, check=False).stderr

    cluster.eventually(lambda: kubectl("get", "vcjob", "-o", "name"), "")
    return kubectl
