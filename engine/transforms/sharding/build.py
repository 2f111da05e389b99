"""Builds the sharded graph: the shards of a layout, and the exchanges between them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import permutations

from streamplan.catalog.fitting import with_roofline
from streamplan.costs.compiled import is_priced
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware, Link
from streamplan.models.op import Op
from streamplan.transforms.derived import Derived
from streamplan.transforms.names import UniqueNames
from streamplan.transforms.sharding.homes import homes
from streamplan.transforms.sharding.kinds import ShardingKind
from streamplan.transforms.sharding.layout import IN_SLICES, Role, ShardLayout
from streamplan.transforms.sharding.prices import copy_of, share, slice_of, summing

Input = tuple[str, int, str | None]
"""(source, bytes, tensor)"""
_JOIN = Op("", 0, timing="estimated")
"""Slices arrive in place, so a gather costs only its transfers."""


def shard(graph: Graph, hardware: Hardware, device_ids: tuple[int, ...]) -> Derived | None:
    """Split the graph evenly over those devices. Return None if nothing can be split, or two of them have no link."""
    found = {hardware.link_between(*ends) for ends in permutations(device_ids, 2)}
    links = [link for link in found if link]
    if not links or None in found or any(op.device not in (None, *device_ids) for op in graph.ops):
        return None
    if any(map(is_priced, graph.ops)):
        hardware = with_roofline(hardware)  # The rates that priced the whole ops, even if they were borrowed.
    layout = ShardLayout(graph, hardware, len(device_ids), max(link.fixed_ns for link in links))
    return _Writer(graph, layout, hardware, device_ids, links).write() if layout.splits_a_product else None


class _Writer:
    """Writes the sharded graph, each exchange just before its first reader. A part is a position in `device_ids`."""

    def __init__(
        self, graph: Graph, layout: ShardLayout, hardware: Hardware, device_ids: Sequence[int], links: Sequence[Link]
    ) -> None:
        self.graph, self.layout, self.hardware, self.device_ids, self.links = graph, layout, hardware, device_ids, links
        self.count, self.parts = len(device_ids), range(len(device_ids))
        self.home = homes(graph, layout, hardware, device_ids)
        self.names, self.weight_names = (
            UniqueNames(graph.index),
            UniqueNames(name for op in graph.ops for name in op.weights),
        )
        self.ops: list[Op] = []
        self.edges: list[Edge] = []
        self.device_of: dict[str, int] = {}
        self.made: dict[int, list[str]] = {}
        self.weight_slices: dict[str, list[str]] = {}
        self.scattered: dict[int, list[str] | None] = {}
        self.joined: dict[tuple[Hashable, int], str] = {}

    def write(self) -> Derived:
        for at in self.graph.order:
            role = self.layout.role[at]
            parts = [self.home[at]] if role is Role.WHOLE else self.parts
            inputs = [[self._input(edge, part) for edge in self.layout.inputs[at]] for part in parts]
            self.made[at] = [self._write_op(at, part, reads) for part, reads in zip(parts, inputs, strict=True)]
        for at in self.graph.order:  # The graph's results end up whole on the first device.
            if self.layout.readers[at]:
                continue
            if self.layout.role[at] is Role.ROWS:
                self._reduced(at, 0)
            elif self.layout.role[at] in IN_SLICES:
                self._gather(at, self.made[at], self.layout.output_bytes[at], None, 0)
        return Derived(replace(self.graph, ops=tuple(self.ops), edges=tuple(self.edges)), self.device_of)

    def _write_op(self, at: int, part: int, inputs: Sequence[Input]) -> str:
        op, layout = self.graph.ops[at], self.layout
        role = layout.role[at]
        if role is Role.WHOLE:
            return self._add(op, part, inputs)
        if role is Role.COPIED:
            return self._add_new(copy_of(op), at, "copy", op.type, part, inputs)
        whole_bytes = {Role.COLUMNS: layout.input_bytes[at], Role.ROWS: layout.output_bytes[at]}.get(role, 0)
        piece = slice_of(op, part, self.count, whole_bytes, self.hardware)
        if piece.duration_ns and not piece.modes_on(self.hardware.resources)[0][1]:
            # It holds no cores, so nothing else would keep one device from running all the shards side by side.
            piece = replace(piece, device=self.device_ids[part])
        if op.weights:
            tied = {self._weight(name, part): share(size, part, self.count) for name, size in op.weights.items()}
            piece = replace(piece, weights=tied)
        return self._add_new(piece, at, "shard", op.type, part, inputs)

    def _weight(self, name: str, part: int) -> str:
        if name not in self.weight_slices:
            self.weight_slices[name] = [self.weight_names.fresh(f"{name}#shard{device}") for device in self.device_ids]
        return self.weight_slices[name][part]

    def _input(self, edge: int, part: int) -> Input:
        source, target, payload, size = self.graph.dependencies[edge]
        role, made, tensor = self.layout.role[source], self.made[source], self.graph.edges[edge].tensor
        if role is Role.WHOLE:
            return made[0], size, tensor
        if role is Role.COPIED:
            return made[part], size, tensor
        if role is Role.ROWS:
            return self._reduced(source, part), size, tensor
        if size and self.layout.reads_slices(target):
            return made[part], share(size, part, self.count), tensor
        if tensor is None and self.layout.kind[source] is ShardingKind.LINEAR:  # It has one result, however many edges.
            payload = source, size
        if (payload, part) not in self.joined:
            self.joined[payload, part] = self._gather(source, made, size, tensor, part)
        return self.joined[payload, part], size, tensor

    def _gather(self, at: int, slices: Sequence[str], size: int, tensor: str | None, part: int) -> str:
        inputs = [(name, share(size, own, self.count), tensor) for own, name in enumerate(slices)]
        return self._add_new(_JOIN, at, "gather", "AllGather", part, inputs)

    def _reduced(self, at: int, part: int) -> str:
        """Return the op that holds the sum of the shards' terms on that device, adding it if need be."""
        key, size = ((at,), part), self.layout.output_bytes[at]
        if key not in self.joined:
            if at not in self.scattered:
                self.scattered[at] = self._reduce_scatter(at, size) if self._two_steps_pay(size) else None
            if slices := self.scattered[at]:
                self.joined[key] = self._gather(at, slices, size, "sum", part)
            else:
                terms = [(name, size, "term") for name in self.made[at]]
                total = summing(size, self.count, self.hardware)
                self.joined[key] = self._add_new(total, at, "sum", "AllReduce", part, terms)
        return self.joined[key]

    def _reduce_scatter(self, at: int, size: int) -> list[str]:
        sums = []
        for part in self.parts:
            own = share(size, part, self.count)
            terms = [(name, own, f"term {part}") for name in self.made[at]]
            sums.append(self._add_new(summing(own, self.count, self.hardware), at, "sum", "ReduceScatter", part, terms))
        return sums

    def _two_steps_pay(self, size: int) -> bool:
        """Whether a reduce-scatter and an all-gather beat every device sending its whole term to every other."""

        def cost_ns(size: int, steps: int) -> int:
            sending_ns = max(link.transfer_ns(size) for link in self.links)
            return steps * sending_ns + summing(size, self.count, self.hardware).duration_ns

        return cost_ns(share(size, 0, self.count), 2) < cost_ns(size, 1)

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
