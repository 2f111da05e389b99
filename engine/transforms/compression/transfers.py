"""Lists the payloads that cross between devices, with their costs with and without compression."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from fractions import Fraction

from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware, Link


@dataclass(frozen=True, slots=True, eq=False)
class PayloadTransfer:
    """One payload on its mode to one device. Ops are positions in `Graph.ops`."""

    payload: Hashable
    source: int
    edges: list[int]
    """Positions in `Graph.dependencies`."""
    sender: int
    receiver: int
    link: Link
    packed_bytes: int
    codec_ns: int
    """On a device of speed 1."""
    encode_ns: int
    decode_ns: int
    plain_ns: int
    packed_ns: int

    @property
    def saved_ns(self) -> int:
        return self.plain_ns - self.packed_ns


def transfers_of(
    graph: Graph, hardware: Hardware, device_of: Mapping[str, int], ratio: float, codec_gb_s: float
) -> list[PayloadTransfer]:
    device = [device_of[op.name] for op in graph.ops]
    exact_ratio, exact_rate = Fraction(str(ratio)), Fraction(str(codec_gb_s))
    transfers: dict[tuple[Hashable, int], PayloadTransfer] = {}
    for at, (source, target, payload, size) in enumerate(graph.dependencies):
        sender, receiver = device[source], device[target]
        if sender == receiver or (link := hardware.link_between(sender, receiver)) is None:
            continue
        if (payload, receiver) not in transfers:
            packed, codec_ns = math.ceil(size / exact_ratio), math.ceil(size / exact_rate)
            transfers[payload, receiver] = PayloadTransfer(
                payload=payload,
                source=source,
                edges=[],
                sender=sender,
                receiver=receiver,
                link=link,
                packed_bytes=packed,
                codec_ns=codec_ns,
                encode_ns=hardware.duration_on(sender, codec_ns),
                decode_ns=hardware.duration_on(receiver, codec_ns),
                plain_ns=link.transfer_ns(size),
                packed_ns=link.transfer_ns(packed),
            )
        transfers[payload, receiver].edges.append(at)
    return list(transfers.values())
