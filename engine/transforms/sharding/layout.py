"""Decides for each op whether it stays whole, is replicated, or is split by columns or rows over the devices."""

from collections.abc import Sequence
from enum import Enum, auto

from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op, resident_bytes
from streamplan.transforms.sharding.kinds import ShardingKind, kind_of
from streamplan.transforms.sharding.prices import slice_of

LARGE_BYTES = 2**20
"""An op that keeps this much on its device is worth splitting for memory's sake, and is too large to copy."""
MINOR_SHARE = 20
"""But an element-wise op with less than one such part of the graph's memory, a table of positions say, is copied."""


class Role(Enum):
    WHOLE = auto()
    """It runs once."""
    COPIED = auto()
    """It runs in full on every device."""
    COLUMNS = auto()
    """Each device makes one slice of the result from the whole input."""
    SLICED = auto()
    """Each device makes one slice of the result from its slice of the input."""
    ROWS = auto()
    """Each device makes a term of the whole result from its slice of the input, or of the table."""


IN_SLICES = (Role.COLUMNS, Role.SLICED)


class ShardLayout:
    """The role of each op and the sizes of its tensors, in lists by position in `Graph.ops`."""

    def __init__(self, graph: Graph, hardware: Hardware, parts: int, latency_ns: int) -> None:
        self._graph, self._hardware, self._parts, self._latency_ns = graph, hardware, parts, latency_ns
        self.inputs: list[list[int]] = [[] for _ in graph.ops]
        """Positions in `Graph.edges`."""
        self.readers: list[list[int]] = [[] for _ in graph.ops]
        payloads: list[dict[object, int]] = [{} for _ in graph.ops]
        sent = [0] * len(graph.ops)
        for at, (source, target, payload, size) in enumerate(graph.dependencies[: len(graph.edges)]):
            self.inputs[target].append(at)
            self.readers[source].append(target)
            sent[source] = max(sent[source], size)
            if size:
                payloads[target][payload] = size
        self.input_bytes = [sum(sizes.values()) for sizes in payloads]
        self.output_bytes = [
            sent[at] if self.readers[at] else _unread_bytes(op, list(payloads[at].values()))
            for at, op in enumerate(graph.ops)
        ]
        self.kind = [kind_of(op, len(sizes)) for op, sizes in zip(graph.ops, payloads, strict=True)]
        self.role = [Role.WHOLE] * len(graph.ops)
        self._only_in_slices: set[int] = set()
        self._by_heads: set[int] = set()
        self._minor_bytes = resident_bytes(graph.ops) // MINOR_SHARE
        for at in graph.order:
            self._place(at)
        for at in reversed(graph.order):
            if self.role[at] is Role.COPIED and all(self.role[reader] is Role.WHOLE for reader in self.readers[at]):
                self.role[at] = Role.WHOLE

    @property
    def splits_a_product(self) -> bool:
        return any(role in IN_SLICES for role in self.role)

    def reads_slices(self, at: int) -> bool:
        """Whether the op takes an input that is in slices as it lies, with no gather."""
        return self.role[at] in (Role.SLICED, Role.ROWS) or self.kind[at] is ShardingKind.SHAPE

    def _place(self, at: int) -> None:
        """Give an op its role. Once a result has been gathered for one reader, later readers use the whole for free."""
        edges = [self._graph.dependencies[edge] for edge in self.inputs[at]]
        sliced = [edge.source for edge in edges if edge.size_bytes and edge.source in self._only_in_slices]
        by_heads = not self._by_heads.isdisjoint(sliced)
        role = self.role[at] = self._role(at, [edge.source for edge in edges], bool(sliced), by_heads)
        if not self.reads_slices(at):
            self._only_in_slices.difference_update(sliced)
        if role in IN_SLICES:
            self._only_in_slices.add(at)
            if self.kind[at] is ShardingKind.PRODUCT or (by_heads and role is Role.SLICED):
                self._by_heads.add(at)

    def _role(self, at: int, sources: Sequence[int], sliced: bool, by_heads: bool) -> Role:
        op, kind = self._graph.ops[at], self.kind[at]
        if op.device is not None or op.group is not None or kind is ShardingKind.SINGLE:
            return Role.WHOLE
        heavy = resident_bytes([op]) >= LARGE_BYTES
        if self.output_bytes[at]:  # Without it, the exchange that a split needs could not be priced.
            if sliced and kind is ShardingKind.LINEAR:
                return Role.ROWS
            if sliced and (
                kind in (ShardingKind.PRODUCT, ShardingKind.LOCAL) or (kind is ShardingKind.SOFTMAX and by_heads)
            ):
                return Role.SLICED
            if kind in (ShardingKind.LINEAR, ShardingKind.PRODUCT, ShardingKind.PROJECTING_ATTENTION) and (
                heavy or self._saves_time(op)
            ):
                return Role.SLICED if kind is ShardingKind.PRODUCT else Role.COLUMNS
            if kind is ShardingKind.LOOKUP and heavy and not sliced:
                return Role.ROWS
        if kind is ShardingKind.LOCAL and resident_bytes([op]) < self._minor_bytes:
            heavy = False
        fed_by_one_device = sources and all(self.role[source] is Role.WHOLE for source in sources)
        return Role.WHOLE if heavy or op.state_bytes or fed_by_one_device else Role.COPIED

    def _saves_time(self, op: Op) -> bool:
        return op.duration_ns - slice_of(op, 0, self._parts, 0, self._hardware).duration_ns > self._latency_ns


def _unread_bytes(op: Op, inputs: Sequence[int]) -> int:
    """Estimate the size of a result that no edge carries: the rest of the op's traffic, else its largest input."""
    left = op.work.moved_bytes - sum(inputs) - resident_bytes([op]) if op.work else 0
    return left if left > 0 else max(inputs, default=0)
