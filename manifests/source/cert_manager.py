"""What the chart asks of cert-manager, in place of the certificate that `admission-init` makes."""

from certs.secret import SECRET, service_hosts
from manifests.source.common import ADMISSION, system_object
from pyroclast.api import names
from pyroclast.api.meta import Json

_API = "cert-manager.io/v1"


def objects() -> list[Json]:
    """The CA keeps its key when it is renewed, so the old and new certificates are both trusted."""
    root, ca = f"{ADMISSION}-root", f"{ADMISSION}-ca"
    authority = {
        "isCA": True,
        "commonName": ca,
        "secretName": ca,
        "duration": "87600h0m0s",
        "privateKey": {"algorithm": "ECDSA", "rotationPolicy": "Never"},
        "issuerRef": {"kind": "Issuer", "name": root},
    }
    server = {
        "secretName": SECRET,
        "dnsNames": service_hosts(names.SYSTEM_NAMESPACE),
        "usages": ["digital signature", "server auth"],
        "privateKey": {"algorithm": "ECDSA"},
        "issuerRef": {"kind": "Issuer", "name": ca},
    }
    return [
        system_object(_API, "Issuer", root, spec={"selfSigned": {}}),
        system_object(_API, "Certificate", ca, spec=authority),
        system_object(_API, "Issuer", ca, spec={"ca": {"secretName": ca}}),
        system_object(_API, "Certificate", ADMISSION, spec=server),
    ]
