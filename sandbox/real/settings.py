"""The configuration files of the real node's programs."""

import json
from pathlib import Path

from sandbox.real import cgroups
from sandbox.real.images import BUSYBOX
from sandbox.real.network import BRIDGE, NODE_ADDRESS, POD_RANGE

NODE_NAME = "real-node"


def write(folder: Path, kubeconfig: Path, cni_plugins: Path) -> None:
    (folder / "cni").mkdir(parents=True)
    files = {
        "containerd.toml": _containerd(folder, cni_plugins),
        "cni/pods.conflist": json.dumps(_pod_network()),
        "kubelet.json": json.dumps(_kubelet(folder)),
        "kube-proxy.json": json.dumps(_kube_proxy(kubeconfig)),
        "Corefile": _coredns(kubeconfig),
    }
    for name, text in files.items():
        (folder / name).write_text(text)


def _containerd(folder: Path, cni_plugins: Path) -> str:
    """CDI puts the devices of a DRA driver in containers. Before 1.7, containerd ignores it."""
    return f"""\
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BUSYBOX}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
enable_cdi = true
cdi_spec_dirs = ["/var/run/cdi"]
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = {json.dumps(str(cni_plugins))}
conf_dir = {json.dumps(str(folder / "cni"), ensure_ascii=False)}
"""


def _pod_network() -> dict[str, object]:
    addresses = {"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": BRIDGE, "isGateway": True, "hairpinMode": True}
    return {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge | {"ipam": addresses}]}


def _kubelet(folder: Path) -> dict[str, object]:
    """It asks for no credentials: only the sandbox's own pods and processes can reach it."""
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": bool(cgroups.roots(folder)),
        "enforceNodeAllocatable": [],
        "clusterDNS": [NODE_ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "evictionHard": {"memory.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "nodeStatusUpdateFrequency": "2s",
        "syncFrequency": "5s",
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    }


def _kube_proxy(kubeconfig: Path) -> dict[str, object]:
    """The zeroes stop kube-proxy from changing settings that the whole machine shares."""
    return {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": str(kubeconfig)},
        "hostnameOverride": NODE_NAME,
        "mode": "iptables",
        "iptables": {"masqueradeAll": True},
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        "oomScoreAdj": 0,
    }


def _coredns(kubeconfig: Path) -> str:
    return f"""\
.:53 {{
    bind {NODE_ADDRESS}
    errors
    kubernetes cluster.local in-addr.arpa {{
        kubeconfig "{kubeconfig}" sandbox
    }}
}}
"""
