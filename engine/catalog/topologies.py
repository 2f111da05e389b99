"""Defines the presets with several devices: a chip, how many there are, and the links between them."""

from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

from streamplan.catalog.ascend import ascend
from streamplan.catalog.ascend_families import MODEL
from streamplan.catalog.sheet import Figure, assumed, published
from streamplan.models.hardware import Hardware
from streamplan.models.values import to_ns

Wire = tuple[Figure, Figure]
"""(GB/s in one direction, latency in us)"""


class Topology(NamedTuple):
    title: str
    chip: str
    devices: Figure
    near: Wire | None = None
    """Within one half of the machine. None is the chip's own link."""
    far: Wire | None = None
    """Between the halves, if they differ."""


_HOST = assumed(10, "through the host over PCIe")
TOPOLOGIES = {
    "ascend-910b-x8": Topology(
        "A server of eight 910B2 cards in a full mesh", "ascend-910b2", published(8, f"{MODEL}: one A2 node")
    ),
    "ascend-910b-pcie-x8": Topology(
        "A PCIe box of eight 910B4 cards, four on each CPU socket",
        "ascend-910b4",
        assumed(8, "a two-socket box"),
        near=(assumed(32, f"inferred: the 64 GB/s of PCIe in {MODEL}, taken as both directions together"), _HOST),
        far=(assumed(16, "no public figure; half as much between the sockets"), _HOST),
    ),
    "ascend-910b-2x8": Topology(
        "Two servers of eight 910B2 cards, joined by a network",
        "ascend-910b2",
        published(16, f"inferred: two of the A2 nodes in {MODEL}"),
        far=(
            published(25, f"{MODEL}: between nodes"),
            assumed(1.5, f"a modelling value in {MODEL}, which marks it unconfirmed"),
        ),
    ),
}


def topology(name: str) -> Hardware:
    machine = TOPOLOGIES[name]
    chip, count = ascend(machine.chip), int(machine.devices[0])
    assert chip.link is not None
    wires, sources = {"link": chip.link}, {**chip.sources, "device_count": machine.devices[1]}
    for field, wire in (("link", machine.near), ("links", machine.far)):
        if wire:
            (rate, rate_source), (delay, delay_source) = wire
            wires[field] = replace(chip.link, bandwidth_gb_s=float(rate), latency_ns=to_ns(float(delay)))
            sources |= {f"{field}.bandwidth_gb_s": rate_source, f"{field}.latency_us": delay_source}
            sources |= {f"{field}.{flag}": sources[f"link.{flag}"] for flag in ("exclusive", "overlap")}
    across = [(a, b) for a, b in permutations(range(count), 2) if machine.far and 2 * a // count != 2 * b // count]
    return replace(
        chip,
        name=name,
        description=machine.title,
        device_count=count,
        link=wires["link"],
        links=dict.fromkeys(across, wires.get("links", chip.link)),
        sources=sources,
    )
