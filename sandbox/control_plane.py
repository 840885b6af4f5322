"""etcd, kube-apiserver and kube-controller-manager, set up to start fast and idle cheaply."""

import re
import secrets
import subprocess
from base64 import b64encode
from datetime import UTC, datetime
from pathlib import Path

import yaml

from certs.issue import Bundle, issue, key_pem, new_key
from sandbox import programs
from sandbox.folder import Sandbox
from sandbox.ports import HOST
from sandbox.real.network import API_SERVICE_ADDRESS, NODE_ADDRESS

# etcd has no authentication, so it listens on Unix sockets in the private folder. Its URLs must
# have a port even so.
_ETCD = "unix://etcd.sock:0"
_ETCD_PEER = "unix://etcd-peer.sock:0"

_ON_LOOPBACK = [
    f"--bind-address={HOST}",
    f"--advertise-address={HOST}",
    "--endpoint-reconciler-type=none",
]
# Only ever used inside the real node's network namespace.
_FOR_PODS = [
    "--bind-address=0.0.0.0",
    f"--advertise-address={NODE_ADDRESS}",
    "--kubelet-preferred-address-types=InternalIP",
]

# No node-lifecycle controller: simulated nodes send no heartbeats.
_CONTROLLERS = (
    "clusterrole-aggregation",
    "daemonset",
    "deployment",
    "disruption",
    "ephemeral-volume",
    "garbagecollector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "podgc",
    "pv-protection",
    "pvc-protection",
    "replicaset",
    "replicationcontroller",
    "resourcequota",
    "root-ca-cert-publisher",
    "serviceaccount",
    "statefulset",
    "ttl-after-finished",
)
_FIRST_WITH_DRA = 34
_LAST_WITH_PLAIN_PORT = 21
"""Up to this version, kube-controller-manager serves plain HTTP on every address by default."""


def define(
    sandbox: Sandbox,
    port: int,
    *,
    real_node: bool = False,
    feature_gates: str = "",
    runtime_config: str = "",
) -> None:
    """Write the keys and the administrator's kubeconfig, and record the three command lines."""
    hosts = [HOST, "localhost", API_SERVICE_ADDRESS, "kubernetes.default.svc"]
    write_tls(sandbox, "apiserver", issue(hosts, datetime.now(UTC)))
    (sandbox.state / "accounts.key").write_bytes(key_pem(new_key()))
    token = secrets.token_urlsafe()
    (sandbox.state / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    sandbox.process("etcd").define(_etcd(sandbox))
    apiserver = _apiserver(sandbox, port) + (_FOR_PODS if real_node else _ON_LOOPBACK)
    gates = [f"--feature-gates={feature_gates}"] if feature_gates else []
    apiserver += gates + ([f"--runtime-config={runtime_config}"] if runtime_config else [])
    sandbox.process("apiserver").define(apiserver, f"https://{HOST}:{port}")
    sandbox.process("controller-manager").define(_controller_manager(sandbox, real_node) + gates)
    write_kubeconfig(sandbox, sandbox.kubeconfig, token)


def write_tls(sandbox: Sandbox, name: str, bundle: Bundle) -> None:
    (sandbox.state / f"{name}-ca.crt").write_bytes(bundle.ca)
    (sandbox.state / f"{name}.crt").write_bytes(bundle.certificate)
    (sandbox.state / f"{name}.key").write_bytes(bundle.key)


def write_kubeconfig(sandbox: Sandbox, path: Path, token: str) -> None:
    ca = (sandbox.state / "apiserver-ca.crt").read_bytes()
    cluster = {
        "server": sandbox.process("apiserver").record.url,
        "certificate-authority-data": b64encode(ca).decode(),
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": "sandbox", "user": {"token": token}}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
        "current-context": "sandbox",
    }
    path.touch(mode=0o600)
    path.write_text(yaml.safe_dump(config))


def _etcd(sandbox: Sandbox) -> list[str]:
    return [
        str(sandbox.bin / "etcd"),
        "--data-dir=etcd",
        f"--listen-client-urls={_ETCD}",
        f"--advertise-client-urls={_ETCD}",
        f"--listen-peer-urls={_ETCD_PEER}",
        f"--initial-advertise-peer-urls={_ETCD_PEER}",
        f"--initial-cluster=default={_ETCD_PEER}",
        "--enable-grpc-gateway=false",
        "--unsafe-no-fsync",
        f"--quota-backend-bytes={8 * 2**30}",  # the default is a quarter of that
        "--logger=zap",
        "--log-level=error",
    ]


def _apiserver(sandbox: Sandbox, port: int) -> list[str]:
    # The pinned etcd predates what these gates need: the log would fill with errors, and a watch
    # with no version would time out on a quiet kind. Other versions of Kubernetes may not know
    # the gates, and would refuse to start.
    pinned = programs.is_pinned(sandbox.bin / "kube-apiserver")
    return [
        str(sandbox.bin / "kube-apiserver"),
        f"--etcd-servers={_ETCD}",
        f"--secure-port={port}",
        "--tls-cert-file=apiserver.crt",
        "--tls-private-key-file=apiserver.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--allow-privileged",
        "--profiling=false",
        *(["--feature-gates=SizeBasedListCostEstimate=false,WatchList=false"] if pinned else []),
    ]


def _controller_manager(sandbox: Sandbox, real_node: bool) -> list[str]:
    controllers = _CONTROLLERS + (("cronjob", "endpoint", "endpointslice") if real_node else ())
    minor = _minor_version(sandbox.bin / "kube-controller-manager")
    # It refuses to start if it is asked for a controller that its version does not have.
    if minor >= _FIRST_WITH_DRA:
        controllers += ("resourceclaim-controller", "device-taint-eviction-controller")
    return [
        str(sandbox.bin / "kube-controller-manager"),
        f"--kubeconfig={sandbox.kubeconfig}",
        f"--controllers={','.join(controllers)}",
        "--root-ca-file=apiserver-ca.crt",
        "--flex-volume-plugin-dir=volume-plugins",
        "--leader-elect=false",
        "--secure-port=0",
        *(["--port=0"] if 0 < minor <= _LAST_WITH_PLAIN_PORT else []),
        "--kube-api-qps=1000",
        "--kube-api-burst=2000",
    ]


def _minor_version(program: Path) -> int:
    said = programs.KUBERNETES_VERSION
    if not programs.is_pinned(program):
        command = [str(program), "--version"]
        said = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    found = re.search(r"1\.(\d+)\.", said)
    return int(found[1]) if found else 0
