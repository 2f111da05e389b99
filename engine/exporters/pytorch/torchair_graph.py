"""Writes a plan's order into the GE graph that torchair has built. Copied into generated files.

The graph is a `GraphDef` message. A node's input is `producer:port`, and port -1 is a control edge. GE runs each stream
in some topological order, and makes an event for an edge between streams, so edges are all that it takes.

torchair's own `air.wait` will not do: it holds back only the first node that the next converter makes, which is often
a constant, and `air.record` names only the last.
"""

import struct
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

OP_ATTRIBUTE = "_streamplan_op"
"""On a node: the position in the plan of the op that it came of."""
STREAM_ATTRIBUTE = "_user_stream_label"

_CONSTANTS = ("Const", "Constant", "Shape", "ShapeN", "Size", "Rank")
"""GE knows their values when it compiles, since all shapes are static."""
_MATRIX_PRODUCTS = ("MatMul", "MatMulV2")


def stream_label(stream: int) -> str:
    return f"streamplan_{stream}"


def apply_order(graph: Any, ops: Sequence[Mapping[str, Any]]) -> None:
    """Hold the nodes of each stream to the plan's order, and give GE the plan's events."""
    _fold_transposes(graph)
    _add_control_edges(graph, ops)


def _fold_transposes(graph: Any) -> None:
    """Turn the `Transpose` of a matrix product's operand, as in every `Linear`, into the product's own flag.

    Left in, it would be the op's first node and get its waits. Unless GE still fused it then, each call would copy
    the weights.
    """
    nodes, folded = {node.name: node for node in graph.op}, set[str]()
    readers = Counter(name for node in graph.op for name in _sources(node))
    for product in (node for node in graph.op if node.type in _MATRIX_PRODUCTS):
        for at, flag in enumerate(("transpose_x1", "transpose_x2")):
            operand = nodes[product.input[at].rpartition(":")[0]]
            if operand.type != "Transpose" or len(operand.input) != 2 or _op_of(operand) != _op_of(product):
                continue
            axes = nodes[_sources(operand)[1]]
            if readers[operand.name] == 1 and axes.type == "Const" and _swaps_two_axes(axes):
                product.input[at] = operand.input[0]
                product.attr[flag].b = not product.attr[flag].b
                folded.update([operand.name, axes.name] if readers[axes.name] == 1 else [operand.name])
    for at in reversed(range(len(graph.op))):
        if graph.op[at].name in folded:
            del graph.op[at]


def _swaps_two_axes(constant: Any) -> bool:
    return constant.attr["value"].t.data in (struct.pack("<2q", 1, 0), struct.pack("<2i", 1, 0))


def _add_control_edges(graph: Any, ops: Sequence[Mapping[str, Any]]) -> None:
    order = _Order()
    awaited = defaultdict[int, set[str]](set)  # By stream. An op that became no node hands its waits on.
    done = list[set[str]]()  # By op: the nodes that are over once it is.
    nodes_of = _nodes_by_op(graph, ops)
    for at, op in enumerate(ops):
        stream = op["stream"]
        awaited[stream].update(*(done[earlier] for earlier in op["waits"]))
        for node in nodes_of[at]:
            order.append(node, stream, awaited.pop(stream, set()))
        done.append(awaited[stream] | {order.last[stream]} if stream in order.last else set(awaited[stream]))


def _nodes_by_op(graph: Any, ops: Sequence[Mapping[str, Any]]) -> Mapping[int, Sequence[Any]]:
    """Group the nodes that GE will run by their op, each after its inputs.

    Left out are those that no output needs, which an edge would keep alive, and what only prepares a constant for
    another node of its op. An op that is all constant, such as `arange`, keeps its nodes: GE may not fold them.
    """
    nodes = {node.name: node for node in graph.op}
    names = _inputs_first(nodes)
    needed = {name for name, node in nodes.items() if node.type == "NetOutput"}
    for name in reversed(names):
        needed.update(_sources(nodes[name]) if name in needed else ())
    constant, nodes_of = set[str](), defaultdict[int, list[Any]](list)
    for node in (nodes[name] for name in names if name in needed):
        if (at := _op_of(node)) is None or node.type in _CONSTANTS:
            continue
        sources = [name for name in _sources(node) if nodes[name].type not in _CONSTANTS]
        if all(name in constant and _op_of(nodes[name]) == at for name in sources):
            constant.add(node.name)
        # torchair swaps some nodes of quantised products, so that one may now read from a later op.
        if (latest := max((_op_of(nodes[name]) or 0 for name in sources), default=0)) > at:
            node.attr[OP_ATTRIBUTE].s = str(at := latest).encode()
            node.attr[STREAM_ATTRIBUTE].s = stream_label(ops[at]["stream"]).encode()
        nodes_of[at].append(node)
    for own in nodes_of.values():
        own[:] = [node for node in own if node.name not in constant] or own
    return nodes_of


def _inputs_first(nodes: Mapping[str, Any]) -> list[str]:
    """Sort the nodes topologically, keeping torchair's order but for those that it rewired afterwards."""
    placed, stack = dict[str, None](), list(reversed(list(nodes)))
    while stack:
        if missing := [name for name in _sources(nodes[stack[-1]]) if name not in placed]:
            stack += missing
        else:
            placed[stack.pop()] = None
    return list(placed)


class _Order:
    """Chains the nodes of each stream with control edges, leaving out those that vector clocks show to be implied.

    A node's clock holds, for each stream, the rank of its last node before it.
    """

    def __init__(self) -> None:
        self.last = dict[int, str]()
        self._stream, self._rank, self._clock = dict[str, int](), dict[str, int](), dict[str, dict[int, int]]()
        self._events = defaultdict[tuple[int, int], list[tuple[int, Any]]](list)
        """From one stream to another: the rank of the node that records, and the node that waits. Both ascend."""
        self._read = set[tuple[str, int]]()
        """Each node, with the other streams that it has an edge to."""

    def append(self, node: Any, stream: int, awaited: set[str]) -> None:
        self._add_events(node, stream, awaited)
        clock = self._clock_of(node)
        if stream in self.last and clock.get(stream, -1) < self._rank[self.last[stream]]:
            _link(self.last[stream], node)
            clock = self._clock_of(node)
        self._stream[node.name], self.last[stream] = stream, node.name
        self._rank[node.name] = clock[stream] = len(self._rank)
        self._clock[node.name] = clock

    def _add_events(self, node: Any, stream: int, awaited: set[str]) -> None:
        """Draw the edges from other streams that this node needs.

        GE keeps the event to a node's first reader on a stream, and of those into one node, each stream's latest.
        So an edge that an earlier event covers would still get its own, unless it is also drawn to that event's waiter.
        """
        sources = {name for name in _sources(node) if name in self._rank}
        foreign = (name for name in sources | awaited if self._stream[name] != stream)
        for name in sorted(foreign, key=self._rank.__getitem__, reverse=True):
            events = self._events[self._stream[name], stream]
            at = bisect_left(events, self._rank[name], key=lambda event: event[0])
            if at == len(events):
                events.append((self._rank[name], node))
                _link(name, node)
            elif name not in sources:
                continue
            elif (name, stream) not in self._read and events[-1][1].name != node.name:
                _link(name, events[at][1])
            self._read.add((name, stream))

    def _clock_of(self, node: Any) -> dict[int, int]:
        clocks = [self._clock[name] for name in _sources(node) if name in self._clock]
        return {stream: max(clock.get(stream, -1) for clock in clocks) for stream in set[int]().union(*clocks)}


def _link(source: str, node: Any) -> None:
    if source not in _sources(node):
        node.input.append(f"{source}:-1")


def _sources(node: Any) -> list[str]:
    """Name the nodes that a node reads from. An optional input that is left out is an empty string."""
    return [tensor.rpartition(":")[0] for tensor in node.input if tensor]


def _op_of(node: Any) -> int | None:
    return int(node.attr[OP_ATTRIBUTE].s) if OP_ATTRIBUTE in node.attr else None
