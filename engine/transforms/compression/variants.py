"""Builds the graphs in which the chosen transfers are compressed."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op
from streamplan.models.request import Request
from streamplan.transforms.compression.choices import for_latency, for_throughput
from streamplan.transforms.compression.transfers import PayloadTransfer, transfers_of
from streamplan.transforms.derived import Derived
from streamplan.transforms.names import UniqueNames


def compressed_variants(
    graph: Graph, hardware: Hardware, request: Request, device_of: Mapping[str, int]
) -> Iterator[Derived]:
    """Yield at most three graphs that may beat this mapping. They keep the run order of `device_of`."""
    if request.compression is None or request.codec_gb_s is None:
        return
    transfers = transfers_of(graph, hardware, device_of, request.compression, request.codec_gb_s)
    device = [device_of[op.name] for op in graph.ops]
    duration_ns = [
        hardware.duration_on(own, min(mode[0] for mode in op.modes_on({})[: None if request.core_limits else 1]))
        for op, own in zip(graph.ops, device, strict=True)
    ]
    if request.objective == "throughput":
        choices = for_throughput(transfers, device, duration_ns)
    else:
        choices = for_latency(graph, transfers, [graph.index[name] for name in device_of], device, duration_ns)
    for chosen in dict.fromkeys(filter(None, choices)):
        yield _with_codecs(graph, hardware, device_of, [transfer for transfer in transfers if transfer in chosen])


def _with_codecs(
    graph: Graph, hardware: Hardware, device_of: Mapping[str, int], transfers: Sequence[PayloadTransfer]
) -> Derived:
    """Insert an encode op after each producer, and a decode op just before each first reader."""
    names, edges = UniqueNames(graph.index), list(graph.edges)
    position = {name: at for at, name in enumerate(device_of)}
    before: dict[str, list[Op]] = defaultdict(list)
    after: dict[str, list[Op]] = defaultdict(list)
    encoder: dict[Hashable, str] = {}

    def codec(transfer: PayloadTransfer, word: str, device: int) -> Op:
        parent, pools = graph.ops[transfer.source], hardware.resources_on(device)
        pool = hardware.roofline.vector_pool if hardware.roofline else ""
        return Op(
            names.fresh(f"{parent.name}#{word}{device}"),
            transfer.codec_ns,
            {pool: pools[pool]} if pools.get(pool) else {},
            type=word.capitalize(),
            backward=parent.backward,
            timing="estimated",
            origin=parent.name,
        )

    def first_reader(transfer: PayloadTransfer) -> str:
        return min((graph.edges[at].target for at in transfer.edges), key=position.__getitem__)

    for transfer in sorted(
        transfers, key=lambda transfer: (position[first_reader(transfer)], position[graph.ops[transfer.source].name])
    ):
        plain = graph.edges[transfer.edges[0]]
        if transfer.payload not in encoder:
            after[plain.source].append(encode := codec(transfer, "encode", transfer.sender))
            encoder[transfer.payload] = encode.name
            edges.append(replace(plain, target=encode.name))
        before[first_reader(transfer)].append(decode := codec(transfer, "decode", transfer.receiver))
        edges.append(Edge(encoder[transfer.payload], decode.name, transfer.packed_bytes, "packed"))
        for at in transfer.edges:
            edges[at] = replace(edges[at], source=decode.name)
    placed = [
        (op, device)
        for name, device in device_of.items()
        for op in (*before[name], graph.ops[graph.index[name]], *after[name])
    ]
    derived = replace(graph, ops=tuple(op for op, _ in placed), edges=tuple(edges))
    return Derived(derived, {op.name: device for op, device in placed})
