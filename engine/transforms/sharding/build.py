"""Builds the sharded graph: the shards of a layout on every device, and the exchanges between them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import permutations

from streamplan.catalog.fitting import with_roofline
from streamplan.costs.compiled import is_priced
from streamplan.costs.roofline import price
from streamplan.models.errors import MethodUnavailableError, quote
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op
from streamplan.transforms.derived import Derived
from streamplan.transforms.names import UniqueNames
from streamplan.transforms.sharding.exchanges import Exchanges
from streamplan.transforms.sharding.heads import HeadCounts
from streamplan.transforms.sharding.homes import homes
from streamplan.transforms.sharding.kinds import ShardingKind, dims_of
from streamplan.transforms.sharding.layout import IN_SLICES, IN_TERMS, Role, ShardLayout
from streamplan.transforms.sharding.prices import Shards, copy_of, share

Input = tuple[str, int, str | None]
"""(source, bytes, tensor)"""


class UnsplittableError(MethodUnavailableError):
    """Nothing in the graph can be split over these devices."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"no tensor can be split: {reason}")


def shard(graph: Graph, hardware: Hardware, device_ids: tuple[int, ...]) -> Derived:
    """Split the graph evenly over as many of those devices as its heads allow, or raise `UnsplittableError`."""
    links = {ends: hardware.link_between(*ends) for ends in permutations(device_ids, 2)}
    if not links:
        raise UnsplittableError("there is only one device; add --devices")
    if apart := next((ends for ends, link in links.items() if link is None), None):
        raise UnsplittableError(f"device {apart[0]} has no link to device {apart[1]}; add one to the hardware")
    fixed_ns = max(link.fixed_ns for link in links.values() if link)
    layout = ShardLayout(graph, fixed_ns * len(device_ids) // (len(device_ids) - 1))
    if not layout.splits_a_product:
        raise UnsplittableError(_why_whole(layout))
    heads = HeadCounts(layout)
    if (count := next(count for count in range(len(device_ids), 0, -1) if not heads.refusal(count))) == 1:
        raise UnsplittableError(f"{heads.refusal(len(device_ids))}, nor over fewer; try other --devices")
    device_ids = device_ids[:count]
    if pinned := next((op for op in graph.ops if op.device not in (None, *device_ids)), None):
        raise UnsplittableError(f"op {quote(pinned.name)} is pinned to device {pinned.device}, outside the split")
    if any(map(is_priced, graph.ops)):
        hardware = with_roofline(hardware)  # The rates that priced the whole ops, even if they were borrowed.
    experts = [dims_of(op) for op, kind in zip(graph.ops, layout.kind, strict=True) if kind is ShardingKind.EXPERTS]
    spreads = bool(experts) and all(dims and not dims[0] % count for dims in experts)
    return _Writer(Shards(layout, heads, hardware, count, count if spreads else 1), device_ids).write()


def _why_whole(layout: ShardLayout) -> str:
    kinds = (ShardingKind.LINEAR, ShardingKind.PRODUCT, ShardingKind.ATTENTION, ShardingKind.EXPERTS)
    products = [at for at, kind in enumerate(layout.kind) if kind in kinds]
    ops = layout.graph.ops
    if not products:
        return 'the graph has no matrix product or attention, and convolutions are not split; check its ops\' "type"'
    if not (free := [at for at in products if ops[at].device is None and ops[at].group is None]):
        return "every matrix product is pinned or grouped; free some, or leave out --group-layers"
    if not any(layout.output_bytes[at] for at in free):
        return "no edge gives the size of a product's result, so no exchange can be priced; give the edges their bytes"
    return "its matrix products are too small"


class _Writer:
    """Writes the sharded graph, each exchange just before its first reader. A part is a position in `device_ids`."""

    def __init__(self, shards: Shards, device_ids: Sequence[int]) -> None:
        self.shards, self.layout, self.hardware, self.device_ids = shards, shards.layout, shards.hardware, device_ids
        self.graph = graph = shards.layout.graph
        self.count, self.parts = len(device_ids), range(len(device_ids))
        self.home = homes(graph, self.layout, self.hardware, device_ids)
        self.exchanges = Exchanges(self.hardware, device_ids)
        self.names = UniqueNames(graph.index)
        self.weight_names = UniqueNames(name for op in graph.ops for name in op.weights)
        self.ops: list[Op] = []
        self.edges: list[Edge] = []
        self.device_of: dict[str, int] = {}
        self.made: dict[int, list[str]] = {}
        self.split: set[str] = set()
        self.weight_slices: dict[tuple[str, int, int], str] = {}
        self.scattered: dict[int, list[str] | None] = {}
        self.joined: dict[tuple[Hashable, int], str] = {}

    def write(self) -> Derived:
        layout = self.layout
        for at in self.graph.order:
            parts = [self.home[at]] if layout.role[at] is Role.WHOLE else self.parts
            inputs = [[self._input(edge, part) for edge in layout.inputs[at]] for part in parts]
            if self.shards.spreads(at) and layout.role[at] is Role.COLUMNS:
                inputs = self._dispatched(at, inputs)
            self.made[at] = [self._write_op(at, part, reads) for part, reads in zip(parts, inputs, strict=True)]
            if self.shards.spreads(at) and layout.role[at] is Role.ROWS:
                self.made[at] = self._all_to_all(at, "combine", self.made[at], layout.output_bytes[at])
        for at in filter(layout.is_result, self.graph.order):  # They end up whole on the first device.
            if layout.role[at] in IN_TERMS:
                self._reduced(at, 0)
            elif layout.role[at] in IN_SLICES:
                self._gather(at, layout.output_bytes[at], None, 0)
        return Derived(self._priced(), self.device_of)

    def _priced(self) -> Graph:
        """Time the shards as they will be compiled, and pin those that hold no cores.

        Nothing else would keep one device from running all of those side by side.
        """
        graph = replace(self.graph, ops=tuple(self.ops), edges=tuple(self.edges))
        ops = list(price(graph, self.hardware).ops if any(map(is_priced, self.ops)) else self.ops)
        for at, op in enumerate(ops):
            if op.name in self.split and op.duration_ns and not op.modes_on(self.hardware.resources)[0][1]:
                ops[at] = replace(op, device=self.device_of[op.name])
        return replace(graph, ops=tuple(ops))

    def _write_op(self, at: int, part: int, inputs: Sequence[Input]) -> str:
        op, role = self.graph.ops[at], self.layout.role[at]
        if role is Role.WHOLE:
            return self._add(op, part, inputs)
        if role in (Role.COPIED, Role.TERMS):
            return self._add_new(copy_of(op), at, "copy", op.type, part, inputs)
        piece = self.shards.of(at, part)
        if op.weights:
            tied = {self._weight(name, size, part): size for name, size in piece.weights.items()}
            piece = replace(piece, weights=tied)
        self.split.add(name := self._add_new(piece, at, "shard", op.type, part, inputs))
        return name

    def _weight(self, name: str, size: int, part: int) -> str:
        if (key := (name, size, part)) not in self.weight_slices:
            self.weight_slices[key] = self.weight_names.fresh(f"{name}#shard{self.device_ids[part]}")
        return self.weight_slices[key]

    def _input(self, edge: int, part: int) -> Input:
        source, target, payload, size = self.graph.dependencies[edge]
        role, made, tensor = self.layout.role[source], self.made[source], self.graph.edges[edge].tensor
        if role is Role.WHOLE:
            return made[0], size, tensor
        if role is Role.COPIED or (role in IN_TERMS and self.layout.reads_terms(target)):
            return made[part], size, tensor
        if not size and self.layout.role[target] is not Role.WHOLE:
            return made[part], size, tensor
        if role in IN_TERMS:
            return self._reduced(source, part), size, tensor
        if size and (self.layout.reads_slices(target) or source in self.layout.stored):
            return made[part], self.shards.slice_bytes(source, size, part), tensor
        if tensor is None and self.layout.kind[source] is ShardingKind.LINEAR:  # It has one result, however many edges.
            payload = source, size
        if (payload, part) not in self.joined:
            self.joined[payload, part] = self._gather(source, size, tensor, part)
        return self.joined[payload, part], size, tensor

    def _gather(self, at: int, size: int, tensor: str | None, part: int) -> str:
        inputs = [(name, self.shards.slice_bytes(at, size, own), tensor) for own, name in enumerate(self.made[at])]
        ending = self.exchanges.ending("all_gather", inputs[0][1], [inputs[0][1]])
        return self._add_new(ending, at, "gather", "AllGather", part, inputs)

    def _reduced(self, at: int, part: int) -> str:
        """Return the op that holds the sum of the shards' terms on that device, adding it if need be."""
        key, size = ((at,), part), self.layout.output_bytes[at]
        if key not in self.joined:
            if at not in self.scattered:
                self.scattered[at] = self._reduce_scatter(at, size) if self.exchanges.scatters(size) else None
            if slices := self.scattered[at]:
                inputs = [(name, share(size, own, self.count), "sum") for own, name in enumerate(slices)]
                ending = self.exchanges.ending("all_reduce", size, [inputs[0][1]] * 2)
                self.joined[key] = self._add_new(ending, at, "gather", "AllGather", part, inputs)
            else:
                total = self.exchanges.sum(size)
                total = total if total.duration_ns else self.exchanges.ending("all_reduce", size, [size])
                terms = [(name, size, "term") for name in self.made[at]]
                self.joined[key] = self._add_new(total, at, "sum", "AllReduce", part, terms)
        return self.joined[key]

    def _reduce_scatter(self, at: int, size: int) -> list[str]:
        sums = []
        for part in self.parts:
            own = share(size, part, self.count)
            terms = [(name, own, f"term {part}") for name in self.made[at]]
            sums.append(self._add_new(self.exchanges.sum(own), at, "sum", "ReduceScatter", part, terms))
        return sums

    def _dispatched(self, at: int, inputs: Sequence[Sequence[Input]]) -> list[list[Input]]:
        """Send each device's share of the routed tokens, the largest activation that the op reads, to their experts."""
        sources = (self.graph.dependencies[edge].source for edge in self.layout.inputs[at])
        sizes = [0 if source in self.layout.stored else one[1] for source, one in zip(sources, inputs[0], strict=True)]
        if not any(sizes):
            return list(map(list, inputs))
        place, size = sizes.index(max(sizes)), max(sizes)
        arrived = self._all_to_all(at, "dispatch", [reads[place][0] for reads in inputs], size)
        own = share(size, 0, self.count)
        return [
            [*reads[:place], (name, own, "tokens"), *reads[place + 1 :]]
            for name, reads in zip(arrived, inputs, strict=True)
        ]

    def _all_to_all(self, at: int, word: str, senders: Sequence[str], size: int) -> list[str]:
        own, each = share(size, 0, self.count), share(size, 0, self.count**2)
        ending = self.exchanges.ending("all_to_all", own, [each])
        return [
            self._add_new(ending, at, word, "AllToAll", part, [(name, each, f"{word} {part}") for name in senders])
            for part in self.parts
        ]

    def _add_new(self, op: Op, at: int, word: str, op_type: str | None, part: int, inputs: Sequence[Input]) -> str:
        parent = self.graph.ops[at]
        name = self.names.fresh(f"{parent.name}#{word}{self.device_ids[part]}")
        return self._add(
            replace(op, name=name, type=op_type, origin=parent.name, backward=parent.backward), part, inputs
        )

    def _add(self, op: Op, part: int, inputs: Sequence[Input]) -> str:
        self.ops.append(op)
        self.edges += [Edge(source, op.name, size, tensor) for source, size, tensor in inputs]
        self.device_of[op.name] = self.device_ids[part]
        return op.name
