"""Defines the presets with several devices: a chip, how many there are, and the links and channels between them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

from streamplan.catalog.ascend import ascend
from streamplan.catalog.ascend_families import MODEL, achieved
from streamplan.catalog.cuda import GPUS, cuda
from streamplan.catalog.sheet import Figure, assumed, measured_by_others, number, published
from streamplan.models.channels import GROUP_FIELDS, Channel
from streamplan.models.hardware import Hardware, Link, Source
from streamplan.models.values import to_ns

Wire = tuple[Figure, Figure]
"""(GB/s in one direction, latency in us)"""


class Shared(NamedTuple):
    """A channel. Each of its lists of groups is given as the number of neighbouring devices in a group, or 0."""

    name: str
    rate: Figure | None = None
    """None is that of the chip's own port."""
    groups: int = 0
    only_within: int = 0
    not_within: int = 0


class Topology(NamedTuple):
    title: str
    chip: str
    node: Figure
    """The devices in one node."""
    nodes: int = 1
    channels: Sequence[Shared] = (Shared("port"),)
    near: Wire | None = None
    """Within a group of `close` neighbouring devices. None is the chip's own link."""
    far: Wire | None = None
    """Between those groups, if it differs. None is the chip's own link."""
    close: int = 8


_UNCONFIRMED = f"a modelling value in {MODEL}, which marks it unconfirmed"
_HOST = assumed(10, "through the host over PCIe")
_A2_NODE, _HGX_NODE = published(8, f"{MODEL}: one A2 node"), published(8, "NVIDIA's HGX board")
_VIDUR = "inferred: fitted to Vidur's times of a send between two nodes"
NETWORKS: Mapping[str, tuple[Wire, Figure]] = {
    "ascend-910b2": (
        (achieved(25, "25 GB/s between nodes"), assumed(1.5, _UNCONFIRMED)),
        achieved(25, "25 GB/s between nodes"),
    ),
    "cuda-a100": (
        (measured_by_others(7.8, _VIDUR), measured_by_others(24, _VIDUR)),
        assumed(7.8, "what one send achieves; a DGX A100 has a card of 25 GB/s for each GPU"),
    ),
    "cuda-h100": (
        (measured_by_others(36, _VIDUR), measured_by_others(15, _VIDUR)),
        assumed(36, "what one send achieves; a DGX H100 has a card of 50 GB/s for each GPU"),
    ),
}
"""By chip: the wire between two nodes, and the rate of each device's network card."""


def _servers(chip: str, prefix: str, node: Figure, inside: str) -> dict[str, Topology]:
    """Describe one server of eight, and two and four of them with a network card for each device."""
    wire, card = NETWORKS[chip]
    channels = Shared("port", only_within=8), Shared("network card", card, not_within=8)
    machines = {f"{prefix}-x8": Topology(f"A server of eight {inside}", chip, node)}
    for nodes, word in ((2, "Two"), (4, "Four")):
        title = f"{word} servers of eight {inside}, joined by a network"
        machines[f"{prefix}-{nodes}x8"] = Topology(title, chip, node, nodes, channels, far=wire)
    return machines


def _pcie_box(cards: str, chip: str, rate: Figure) -> Topology:
    """Describe eight cards behind two PCIe switches, one on each CPU socket."""
    across = assumed(number(rate) / 2, "no public figure; half as much between the sockets")
    channels = Shared("port", rate), Shared("PCIe switch", across, groups=4)
    title = f"A PCIe box of eight {cards}, four on each CPU socket"
    return Topology(title, chip, assumed(8, "a two-socket box"), 1, channels, (rate, _HOST), (across, _HOST), close=4)


_DIE_TO_DIE = achieved(224, "224 GB/s between a card's two dies")
TOPOLOGIES = {
    **_servers("ascend-910b2", "ascend-910b", _A2_NODE, "910B2 cards in a full mesh"),
    "ascend-910b-pcie-x8": _pcie_box("910B4 cards", "ascend-910b4", achieved(32, "PCIe 64 GB/s, taken as both ways")),
    "ascend-910-9392-x16": Topology(
        "An A3 server of eight 910_9392 cards, each with two dies, on a switch",
        "ascend-910-9392",
        published(16, f"{MODEL}: one A3 node"),
        channels=(Shared("port", not_within=2),),
        near=(_DIE_TO_DIE, assumed(0.2, _UNCONFIRMED)),
        close=2,
    ),
    **_servers("cuda-a100", "cuda-a100", _HGX_NODE, "A100 on NVSwitch"),
    "cuda-a100-pcie-x8": _pcie_box("A100", "cuda-a100", assumed(24, "three quarters of PCIe 4.0 x16")),
    **_servers("cuda-h100", "cuda-h100", _HGX_NODE, "H100 on NVSwitch"),
}


def topology(name: str) -> Hardware:
    machine = TOPOLOGIES[name]
    chip = (cuda if machine.chip in GPUS else ascend)(machine.chip)
    per_node = int(number(machine.node))
    count = per_node * machine.nodes
    sources = {**chip.sources, "devices_per_node": machine.node[1]}
    sources["device_count"] = machine.node[1] if machine.nodes == 1 else Source("assumed", f"{machine.nodes} nodes")
    link = _link(chip, machine.near, "link", sources)
    links = {}
    if machine.near or machine.far:
        across = [(a, b) for a, b in permutations(range(count), 2) if a // machine.close != b // machine.close]
        links = dict.fromkeys(across, _link(chip, machine.far, "links", sources))
    return replace(
        chip,
        name=name,
        description=machine.title,
        device_count=count,
        devices_per_node=per_node,
        link=link,
        links=links,
        channels=[_channel(chip, shared, count, sources) for shared in machine.channels],
        sources=sources,
    )


def _link(chip: Hardware, wire: Wire | None, field: str, sources: dict[str, Source]) -> Link:
    """Build the link of a wire, and note its sources under that field."""
    assert chip.link is not None
    sources |= {f"{field}{path[4:]}": source for path, source in chip.sources.items() if path.startswith("link.")}
    if wire is None:
        return chip.link
    rate, delay = wire
    sources[f"{field}.bandwidth_gb_s"], sources[f"{field}.latency_us"] = rate[1], delay[1]
    return replace(chip.link, bandwidth_gb_s=float(number(rate)), latency_ns=to_ns(number(delay)))


def _channel(chip: Hardware, shared: Shared, count: int, sources: dict[str, Source]) -> Channel:
    """Build a channel, and note its sources."""
    path = f"channels.{shared.name}"
    port = chip.channels[0].bandwidth_gb_s, chip.sources["channels.port.bandwidth_gb_s"]
    rate = shared.rate or port
    sources[f"{path}.bandwidth_gb_s"] = rate[1]
    sizes = {field: size for field in GROUP_FIELDS if (size := getattr(shared, field))}
    sources |= {f"{path}.{field}": Source("assumed", "the usual wiring of such a machine") for field in sizes}
    lists = {field: [range(first, first + size) for first in range(0, count, size)] for field, size in sizes.items()}
    return Channel(shared.name, float(number(rate)), **lists)
