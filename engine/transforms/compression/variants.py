"""Writes out the graph with the chosen moves compressed."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op
from streamplan.models.request import Request
from streamplan.transforms.compression.choices import for_latency, for_throughput
from streamplan.transforms.compression.moves import Move, moves_of
from streamplan.transforms.derived import Derived
from streamplan.transforms.names import Names


def compressed_variants(
    graph: Graph, hardware: Hardware, request: Request, device_of: Mapping[str, int]
) -> Iterator[Derived]:
    """At most three graphs that may beat this mapping. `device_of` is in run order, which they keep."""
    if request.compression is None or request.codec_gb_s is None:
        return
    moves = moves_of(graph, hardware, device_of, request.compression, request.codec_gb_s)
    device = [device_of[op.name] for op in graph.ops]
    duration_ns = [
        hardware.duration_on(own, min(way[0] for way in op.modes_on({})[: None if request.core_limits else 1]))
        for op, own in zip(graph.ops, device, strict=True)
    ]
    if request.objective == "throughput":
        choices = for_throughput(moves, device, duration_ns)
    else:
        choices = for_latency(graph, moves, [graph.index[name] for name in device_of], device, duration_ns)
    for chosen in dict.fromkeys(filter(None, choices)):
        yield _with_codecs(graph, hardware, device_of, [move for move in moves if move in chosen])


def _with_codecs(graph: Graph, hardware: Hardware, device_of: Mapping[str, int], moves: Sequence[Move]) -> Derived:
    """An encode op follows its producer, and a decode op comes just before its first reader."""
    names, edges = Names(graph.index), list(graph.edges)
    position = {name: at for at, name in enumerate(device_of)}
    before: dict[str, list[Op]] = defaultdict(list)
    after: dict[str, list[Op]] = defaultdict(list)
    encoder: dict[Hashable, str] = {}

    def codec(move: Move, word: str, device: int) -> Op:
        parent, pools = graph.ops[move.source], hardware.resources_on(device)
        pool = hardware.roofline.vector_pool if hardware.roofline else ""
        return Op(
            names.fresh(f"{parent.name}#{word}{device}"),
            move.codec_ns,
            {pool: pools[pool]} if pools.get(pool) else {},
            type=word.capitalize(),
            backward=parent.backward,
            timing="estimated",
            origin=parent.name,
        )

    def first_reader(move: Move) -> str:
        return min((graph.edges[at].target for at in move.edges), key=position.__getitem__)

    for move in sorted(moves, key=lambda move: (position[first_reader(move)], position[graph.ops[move.source].name])):
        plain = graph.edges[move.edges[0]]
        if move.payload not in encoder:
            after[plain.source].append(encode := codec(move, "encode", move.sender))
            encoder[move.payload] = encode.name
            edges.append(replace(plain, target=encode.name))
        before[first_reader(move)].append(decode := codec(move, "decode", move.receiver))
        edges.append(Edge(encoder[move.payload], decode.name, move.packed_bytes, "packed"))
        for at in move.edges:
            edges[at] = replace(edges[at], source=decode.name)
    placed = [
        (op, device)
        for name, device in device_of.items()
        for op in (*before[name], graph.ops[graph.index[name]], *after[name])
    ]
    derived = replace(graph, ops=tuple(op for op, _ in placed), edges=tuple(edges))
    return Derived(derived, {op.name: device for op, device in placed})
