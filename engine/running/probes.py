"""Plans and models that are timed to measure costs. Each differs from a plain run in one cost."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

from streamplan.models.graph import Edge, Graph
from streamplan.models.op import Op
from streamplan.models.plan import Event, Plan, Stream, Transfer
from streamplan.running.backend import Kernel, Model, Runner, RunnerFactory, Signature, Tensors


def pieces_of(graph: Graph, most: int) -> list[list[str]]:
    """Cut the graph order into at most `most` pieces of about equally many ops."""
    names = [graph.ops[at].name for at in graph.order]
    number = max(1, min(most, len(names)))
    return [names[at * len(names) // number : (at + 1) * len(names) // number] for at in range(number)]


def in_line(graph: Graph) -> Plan:
    """Plan all ops on one stream, which runs as one call."""
    return Plan((Stream(tuple(graph.ops[at].name for at in graph.order)),))


def scattered(graph: Graph, pieces: Sequence[Sequence[str]]) -> Plan:
    """Put each piece, once ready, on whichever of two streams is free first. A chain changes stream every time."""
    piece_of = {graph.index[name]: at for at, piece in enumerate(pieces) for name in piece}
    needs: list[set[int]] = [set() for _ in pieces]
    for source, target, _, _ in graph.dependencies:
        if piece_of[source] != piece_of[target]:
            needs[piece_of[target]].add(piece_of[source])
    finish_ns: dict[int, int] = {}
    streams: tuple[list[int], list[int]] = [], []
    free_ns, awaited, events = [0, 0], [-1, -1], []
    while len(finish_ns) < len(pieces):
        ready = (at for at in range(len(pieces)) if at not in finish_ns and needs[at] <= finish_ns.keys())
        ready_ns, at = min((max(map(finish_ns.__getitem__, needs[at]), default=0), at) for at in ready)
        side = free_ns.index(min(free_ns))
        latest = max((place for place, other in enumerate(streams[1 - side]) if other in needs[at]), default=-1)
        if latest > awaited[side]:
            awaited[side] = latest
            events.append(Event(pieces[streams[1 - side][latest]][-1], pieces[at][0]))
        work_ns = sum(graph.ops[graph.index[name]].duration_ns for name in pieces[at])
        finish_ns[at] = free_ns[side] = max(ready_ns, free_ns[side]) + work_ns + 1
        streams[side].append(at)
    return Plan(tuple(Stream(tuple(name for at in own for name in pieces[at])) for own in streams), tuple(events))


def piece_by_piece(model: Model, pieces: Sequence[Sequence[str]]) -> RunnerFactory:
    """Run the pieces on one thread, with a call for each."""

    @contextmanager
    def open_runner() -> Iterator[Runner]:
        signatures = model.signatures(pieces)
        kernels = [model.kernel(piece, signature) for piece, signature in zip(pieces, signatures, strict=True)]
        inputs, outputs = model.inputs(), set(model.output_names())
        last_use = {name: at for at, signature in enumerate(signatures) for name in signature.inputs}
        spent: dict[int, list[str]] = defaultdict(list)
        for name in last_use.keys() - outputs:
            spent[last_use[name]].append(name)

        def run() -> Tensors:
            tensors = dict(inputs)
            for at, (kernel, signature) in enumerate(zip(kernels, signatures, strict=True)):
                made = kernel([tensors[name] for name in signature.inputs])
                tensors.update(zip(signature.outputs, made, strict=True))
                for name in spent[at]:
                    del tensors[name]
            return tensors

        with model.calling_thread():
            yield run

    return open_runner


class Relay(Model):
    """A `Model` whose ops do no work: each passes one array on to the next."""

    name, device = "relay", "cpu"

    def __init__(self, hops: int, size_bytes: int) -> None:
        self.ops, self.size_bytes = [str(hop) for hop in range(hops + 1)], size_bytes

    def between_devices(self) -> Plan:
        """Plan the ops on two devices in turn, so that every hop is a transfer."""
        streams = (Stream(tuple(self.ops[side::2]), side) for side in (0, 1))
        transfers = (Transfer(at % 2, 1 - at % 2, (pair,)) for at, pair in enumerate(pairwise(self.ops)))
        return Plan(tuple(streams), transfers=tuple(transfers))

    def graph(self) -> Graph:
        edges = (Edge(first, second, self.size_bytes, first) for first, second in pairwise(self.ops))
        return Graph(tuple(Op(name, 0) for name in self.ops), tuple(edges), self.name)

    def profile(self, repeats: int) -> Graph:
        return self.graph()

    def inputs(self) -> Tensors:
        return {"-1": np.ones(self.size_bytes, np.uint8)}

    def output_names(self) -> Sequence[str]:
        return ()

    def reference(self) -> Tensors:
        return {}

    def baselines(self, cores: int) -> Mapping[str, RunnerFactory]:
        return {}

    def signatures(self, segments: Sequence[Sequence[str]]) -> Sequence[Signature]:
        return [Signature((str(int(ops[0]) - 1),), (ops[-1],)) for ops in segments]

    def kernel(self, ops: Sequence[str], signature: Signature) -> Kernel:
        return list
