"""How fast offline pods may send, all together."""

import re

from colocation.config import Network
from colocation.pods import PodInfo
from pyroclast.api.meta import ObjectMeta

_RATE = "volcano.sh/network-bandwidth-rate"
_OWN_LIMITS = ("kubernetes.io/ingress-bandwidth", "kubernetes.io/egress-bandwidth")
NO_RATE = f"the node's annotation {_RATE} must be a whole number of Mbps"


def link_rate(node: ObjectMeta) -> int:
    """In bits a second, or 0 if the node does not state it."""
    text = node.annotations.get(_RATE, "").strip()
    return int(text) * 10**6 if re.fullmatch("[0-9]{1,8}", text) else 0


def offline_rate(config: Network, link: int, online: float) -> int:
    """All three rates are in bits a second."""
    busy = online * 100 > link * config.online_bandwidth_watermark_percent
    low, high = config.offline_low_bandwidth_percent, config.offline_high_bandwidth_percent
    return link * (low if busy else high) // 100


def why_unshaped(pod: PodInfo) -> str:
    if pod.pod.spec.host_network:
        return "it is on the host network"
    return next((f"it has {key}" for key in _OWN_LIMITS if key in pod.annotations), "")
