"""The certificate is renewed under load, through the real Service and mounted Secret."""

from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta

from certs import secret
from certs.issue import issue
from pyroclast.api.core import SECRETS
from pyroclast.api.names import SYSTEM_NAMESPACE
from tests.node.certificates import WEBHOOK, replicas_serving, stored, submitting

INIT, INIT_PODS = "deployment/volcano-admission-init", "app=volcano-admission-init"


def plant_an_ageing_certificate(installed):
    """One with a day left of a year, trusted as well as the present one."""
    hosts, made = secret.service_hosts(SYSTEM_NAMESPACE), datetime.now(UTC) - timedelta(days=364)
    old, current = issue(hosts, made, timedelta(days=365)), stored(installed)
    ca = old.ca + b64decode(current.data["ca.crt"])
    secret.trust(installed.client, ca)
    data = {"ca.crt": ca, "tls.crt": old.certificate, "tls.key": old.key}
    installed.client.patch(
        SECRETS, current, {"data": {k: b64encode(v).decode() for k, v in data.items()}}
    )
    return old.certificate


def test_i1_no_job_is_refused_while_five_replicas_change_certificate_and_one_restarts(installed):
    installed.system("scale", INIT, "--replicas=0")
    installed.eventually(lambda: installed.system("get", "pods", "-l", INIT_PODS), "")
    old = plant_an_ageing_certificate(installed)
    installed.system("scale", "deployment/volcano-admission", "--replicas=5")
    installed.system("rollout", "status", "deployment/volcano-admission", "--timeout=150s")
    installed.eventually(lambda: replicas_serving(installed, old), 5)
    by_age = installed.system(
        "get", *WEBHOOK, "-o", "name", "--sort-by=.metadata.creationTimestamp"
    )

    with submitting(installed, at_least=20):
        installed.system("scale", INIT, "--replicas=1")
        installed.eventually(lambda: b64decode(stored(installed).data["tls.crt"]) != old)
        installed.system("delete", by_age.split()[0])  # the one that the API server is talking to
        new = b64decode(stored(installed).data["tls.crt"])
        installed.eventually(lambda: replicas_serving(installed, new), 5)

    installed.system("scale", "deployment/volcano-admission", "--replicas=1")
    assert "certificate issued" in installed.system("logs", INIT)
