"""Shapes what offline pods send, with iproute2.

The node's end of each one's veth pair passes its packets through one device of ours, which has the
rate limit. So the limit holds for all of them together, whatever is done to their addresses later,
and neither an online pod's interface nor the node's own is changed.
"""

import subprocess
from collections.abc import Collection
from pathlib import Path

import msgspec

from pyroclast.api.meta import Json

DEVICE = "volcano-offline"
_BLOCK = 3300
"""The number of a shared filter block. An ingress qdisc that has it is ours."""


class NetworkError(OSError):
    """A command failed, or is not installed."""


def interfaces(addresses: Collection[str]) -> dict[str, str]:
    """The node's end of the veth pair of each pod address that can be traced to one.

    A network plugin either routes the address to it or puts it on a bridge. There it is known once
    the pod has exchanged a packet with the node.
    """
    veths = {each.get("ifname") for each in _json("ip -brief link show type veth")}
    families = {"-6" if ":" in each else "-4" for each in addresses}
    found = {
        route["dst"]: route.get("dev")
        for family in families
        for route in _json(f"ip {family} route show")
        if "gateway" not in route
    }
    if not found.keys() >= set(addresses):
        ports = {
            (each["master"], each["mac"]): each["ifname"]
            for each in _json("bridge fdb show dynamic")
            if "master" in each
        }
        for each in _json("ip neighbour show"):
            found.setdefault(each["dst"], ports.get((each["dev"], each.get("lladdr"))))
    return {each: name for each in addresses if (name := found.get(each)) and name in veths}


def sent_bytes() -> dict[str, int]:
    """What each interface has received, which for a pod's is what the pod has sent."""
    lines = (line.split(maxsplit=2) for line in Path("/proc/net/dev").read_text().splitlines()[2:])
    return {name.removesuffix(":"): int(count) for name, count, _ in lines}


def set_up(bits_a_second: int) -> None:
    if DEVICE not in sent_bytes():
        _run(f"ip link add {DEVICE} type ifb")
    _run(f"ip link set {DEVICE} up")
    limit(bits_a_second)
    if DEVICE not in _ingress_blocks():  # this keeps the block while no pod has it
        _run(f"tc qdisc add dev {DEVICE} ingress_block {_BLOCK} ingress")
    if not _json(f"tc filter show block {_BLOCK}"):
        redirect = f"action mirred egress redirect dev {DEVICE}"
        _run(f"tc filter add block {_BLOCK} protocol all u32 match u32 0 0 {redirect}")


def limit(bits_a_second: int) -> None:
    burst = max(2**17, bits_a_second // 8 // 100)
    _run(f"tc qdisc replace dev {DEVICE} root tbf rate {bits_a_second} burst {burst} latency 50ms")


def shape_only(wanted: Collection[str]) -> set[str]:
    """Returns those that are left unshaped because another program filters their packets.

    A packet that has been through our device would skip that program's filters.
    """
    blocks = _ingress_blocks()
    ours = {name for name, block in blocks.items() if block == _BLOCK}
    for name in ours - {DEVICE, *wanted}:
        _run_on(name, f"tc qdisc del dev {name} ingress")
    for name in set(wanted) - blocks.keys():
        _run_on(name, f"tc qdisc add dev {name} ingress_block {_BLOCK} ingress")
    return set(wanted) & (blocks.keys() - ours)


def tear_down() -> None:
    """The device goes last, as packets that are sent to a missing one are dropped."""
    if DEVICE in sent_bytes():
        shape_only(())
        _run(f"ip link del {DEVICE}")


def _ingress_blocks() -> dict[str, int | None]:
    """Each interface that has an ingress qdisc, with its shared block."""
    found = (each for each in _json("tc qdisc show") if each["kind"] in ("ingress", "clsact"))
    return {each["dev"]: each.get("ingress_block") for each in found}


def _run_on(interface: str, command: str) -> None:
    try:
        _run(command)
    except NetworkError:
        if interface in sent_bytes():  # otherwise its pod has just ended
            raise


def _json(command: str) -> list[Json]:
    return msgspec.json.decode(_run(command.replace(" ", " -json ", 1)) or "[]", type=list[Json])


def _run(command: str) -> str:
    try:
        done = subprocess.run(command.split(), capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NetworkError(f"`{command}` needs iproute2: {error}") from None
    if done.returncode:
        raise NetworkError(f"`{command}` failed: {' '.join(done.stderr.split())[:200]}")
    return done.stdout.strip()
