"""Models a collective's time as a ring: a latency for each step, and each rank's bytes over the slowest link."""

from typing import NamedTuple

from streamplan.costs.ops.collectives import sent_bytes
from streamplan.models.costs import CollectiveRates, Roofline, Work
from streamplan.models.hardware import Hardware

_USUAL_SERVER = 8
_MAX_RING = 64
"""Links are looked up among this many devices."""


class Terms(NamedTuple):
    """What the formula needs of one collective on one machine, before any fitted constant."""

    fixed_ns: float
    steps_ns: float
    """The link's latency, once for each step."""
    sending_ns: float
    memory_ns: float
    """Of one pass over a rank's whole buffer."""


def collective_rates(work: Work, rates: Roofline) -> CollectiveRates:
    family = work.family if work.kind == "communication" else None
    return rates.collectives.get(family or "") or rates.collectives.get("communication") or CollectiveRates()


def duration_ns(terms: Terms, rates: CollectiveRates) -> float:
    """Combine the latency with the time of the bytes. It uses only operators, so the fit can pass arrays."""
    latency = terms.fixed_ns * rates.fixed + terms.steps_ns * rates.step
    moving = terms.sending_ns / rates.link + terms.memory_ns * rates.passes
    total: float = (latency**rates.sharpness + moving**rates.sharpness) ** (1 / rates.sharpness)
    return total


def terms_of(work: Work, rates: Roofline, hardware: Hardware) -> Terms:
    """Measure a collective, or the one that is fused into a kernel.

    If its ranks are unknown it sends as much as two would, on all the links of a usual server.
    """
    family, ranks = work.family or "send", work.ranks or 2
    sent, held = work.sent_bytes, 0
    if work.kind == "communication":
        sent = sent_bytes(family, work.moved_bytes, ranks)
        held = work.moved_bytes * (ranks if family == "all_gather" else 1)
    memory_gb_s = rates.memory_gb_s * rates.memory_efficiency
    devices = 2 if family == "send" else work.ranks or _USUAL_SERVER
    gb_s, latency_ns = _ring(hardware, devices, family == "all_to_all") or (memory_gb_s, 0)
    steps = {"all_reduce": 2 * (ranks - 1), "send": 1}.get(family, ranks - 1)
    return Terms(rates.communication_fixed_ns, steps * latency_ns, sent / gb_s, held / memory_gb_s)


def _ring(hardware: Hardware, ranks: int, is_direct: bool) -> tuple[float, int] | None:
    """Return the bandwidth at which each of the first `ranks` devices sends, and the latency of a step.

    In a node, a device sends to all its peers at once if a channel says what its links carry together. Between nodes
    a node's devices share out the traffic, unless it `is_direct`: each has its own bytes for each other rank.
    """
    ranks = max(2, min(ranks, hardware.device_count or ranks))
    local = min(ranks, hardware.devices_per_node or ranks, _MAX_RING)
    limits = []
    for ends in ((at, (at + 1) % local) for at in range(local) if local > 1):
        if link := hardware.link_between(*ends):
            gates = [gate.bandwidth_gb_s for gate in hardware.gates_between(*ends)]
            peers = local - 1 if gates else 1
            limits.append((min([peers * (link.bandwidth_gb_s or 0), *gates]), link.latency_ns))
    if local == hardware.devices_per_node and local < ranks and (link := hardware.link_between(0, local)):
        cards = (ranks - 1) / (ranks - local) if is_direct else local
        limits.append((cards * (link.bandwidth_gb_s or 0), link.latency_ns))
    return (min(gb_s for gb_s, _ in limits), max(ns for _, ns in limits)) if limits else None
