"""Builds what one rank of each stage of a layout runs: its shards, and an op for each collective that it joins.

The ranks of a stage do the same work at the same time, so one stands for all. Equal layers are cut and priced once.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, permutations

from streamplan.catalog.fitting import with_roofline
from streamplan.costs.compiled import is_priced
from streamplan.costs.roofline import estimate, price
from streamplan.heuristics.mapping.stages.units import units_of
from streamplan.models.errors import InputError, quote
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware
from streamplan.models.layout import Layout, vllm_refusal
from streamplan.models.op import Op, resident_bytes
from streamplan.models.plan import Plan
from streamplan.transforms.names import UniqueNames
from streamplan.transforms.sharding.exchanges import among, collective_work
from streamplan.transforms.sharding.heads import HeadCounts
from streamplan.transforms.sharding.kinds import ShardingKind, dims_of
from streamplan.transforms.sharding.layout import IN_SLICES, IN_TERMS, Role, ShardLayout
from streamplan.transforms.sharding.prices import Shards, share

_RANK_NOTE = "rank_of"
"""The key in a graph's `meta` that says it is one rank's."""
_TYPES = {"all_reduce": "AllReduce", "all_gather": "AllGather", "all_to_all": "AllToAll"}


def is_rank(graph: Graph) -> bool:
    return isinstance(graph.meta, dict) and _RANK_NOTE in graph.meta


def as_laid_out(graph: Graph, hardware: Hardware, plan: Plan) -> Graph:
    """Return the graph that a plan is for: the model's own, or one rank's if the plan's layout splits it."""
    if plan.layout is None or not plan.layout.is_split or is_rank(graph):
        return graph
    ranks = Ranks(graph, hardware)
    if reason := ranks.refusal(plan.layout):
        raise InputError(f"the plan's layout does not suit {quote(graph.name)}: {reason}; solve it again")
    return ranks.graph_of(plan.layout)


@dataclass(frozen=True, slots=True)
class _Piece:
    """A rank's part of one op, with the collectives before and after it."""

    op: Op
    before: Op | None
    after: Op | None


class Ranks:
    """Cuts one step of a language model for any layout."""

    def __init__(self, graph: Graph, hardware: Hardware) -> None:
        self.graph, self.hardware = graph, hardware
        self.units = units_of(graph, "vllm")
        """The layers. The first has the embedding too, and the last the head."""
        self._members = [[graph.index[name] for name in unit.ops] for unit in self.units]
        self._pieces: dict[Hashable, dict[int, list[_Piece]]] = {}
        self._graphs: dict[Hashable, Graph] = {}
        self._keys: dict[tuple[int, ...], Hashable] = {}

    @cached_property
    def layers(self) -> int:
        return sum(len(unit.names) for unit in self.units)

    @cached_property
    def _roles(self) -> ShardLayout:
        graph = self.graph
        if any(op.group is not None for op in graph.ops):  # A group shares a stage, and may still be split within it.
            graph = replace(graph, ops=tuple(replace(op, group=None) for op in graph.ops))
        return ShardLayout(graph)

    @cached_property
    def _heads(self) -> HeadCounts:
        return HeadCounts(self._roles)

    @cached_property
    def experts(self) -> int:
        """Count the experts of a layer."""
        kinds = zip(self.graph.ops, self._roles.kind, strict=True)
        return min((dims_of(op)[0] for op, kind in kinds if kind is ShardingKind.EXPERTS and dims_of(op)), default=0)

    @cached_property
    def _first_of_kind(self) -> list[int]:
        """For each unit, the first that is like it."""
        roles, first = self._roles, dict[Hashable, int]()

        def described(at: int) -> Hashable:
            op = self.graph.ops[at]
            sizes = op.duration_ns, op.weight_bytes, op.state_bytes, *op.weights.values(), roles.output_bytes[at]
            return op.type, op.work, roles.role[at], self._collective_after(at), sizes

        return [first.setdefault(tuple(map(described, own)), unit) for unit, own in enumerate(self._members)]

    def refusal(self, layout: Layout) -> str | None:
        """Say why vLLM or the hardware cannot run the layout, or return None. Memory is not judged."""
        if not self.hardware.has_device(layout.devices - 1):
            return f"the hardware has only {self.hardware.device_count} devices"
        counts: set[tuple[int, int]] = set(self._heads.attentions.values()) if layout.is_split else set()
        for heads, kv_heads in sorted(counts) or [(0, 0)]:
            experts = self.experts if layout.is_split else 0
            if reason := vllm_refusal(layout, layers=self.layers, heads=heads, kv_heads=kv_heads, experts=experts):
                return reason
        return self._width_refusal(layout) or self._hardware_refusal(layout) if layout.is_split else None

    def _width_refusal(self, layout: Layout) -> str | None:
        roles = self._roles
        for at in (at for unit in set(self._first_of_kind) for at in self._members[unit]):
            op = self.graph.ops[at]
            if op.device is not None:
                return f"op {quote(op.name)} is pinned to one device"
            is_cut = roles.kind[at] is ShardingKind.LINEAR or (
                roles.kind[at] is ShardingKind.EXPERTS and layout.expert == 1
            )
            if is_cut and roles.role[at] is Role.ROWS and (dims := dims_of(op)) and dims[-1] % layout.tensor:
                return f"an inner width of {dims[-1]} does not divide over {layout.tensor} devices"
        return None

    def _hardware_refusal(self, layout: Layout) -> str | None:
        hardware = self.hardware
        for group in layout.groups(across_copies=layout.expert > 1):
            if len({hardware.devices.get(device) for device in group}) > 1:
                return "the devices that would share a stage differ"
            if apart := next((ends for ends in permutations(group, 2) if not hardware.link_between(*ends)), None):
                return f"device {apart[0]} has no link to device {apart[1]}"
        return None

    def key_of(self, layout: Layout) -> Hashable:
        """Return a value that is equal for two layouts whose ranks have the same ops at the same prices."""
        if not layout.is_split:
            return None
        sizes = layout.tensor, layout.expert, layout.pipeline, layout.data
        if sizes not in self._keys:
            groups = self._slowest(layout, across_copies=False), self._slowest(layout, across_copies=layout.expert > 1)
            self._keys[sizes] = layout.tensor, layout.expert, *map(self._reach, groups)
        return self._keys[sizes]

    def _reach(self, group: Sequence[int]) -> tuple[float, int]:
        """Rank a group by its slowest link, and then by how few of its devices share the first one's node."""
        hardware = self.hardware
        links = (hardware.link_between(group[0], other) for other in group[1:])
        slowest = min((link.bandwidth_gb_s or 0 for link in links if link), default=0)
        return slowest, sum(hardware.node_of(device) == hardware.node_of(group[0]) for device in group)

    def _slowest(self, layout: Layout, *, across_copies: bool) -> Sequence[int]:
        return min(layout.groups(across_copies=across_copies), key=self._reach)

    def graph_of(self, layout: Layout) -> Graph:
        """Return the graph of one rank of each stage. It keeps the model's names, and adds ops for collectives."""
        if not layout.is_split:
            return self.graph
        if (key := self.key_of(layout)) not in self._graphs:
            self._graphs[key] = self._write(layout)
        return self._graphs[key]

    def unit_ops(self, layout: Layout) -> list[list[Op]]:
        """List a rank's ops in each unit. Units of one kind share one list, with the names of the first."""
        kinds = {
            unit: [op for piece in pieces for op in (piece.before, piece.op, piece.after) if op]
            for unit, pieces in self._pieces_of(layout).items()
        }
        return [kinds[first] for first in self._first_of_kind]

    def _shards(self, layout: Layout) -> Shards:
        copies = layout.data if layout.expert > 1 else 1
        return Shards(self._roles, self._heads, with_roofline(self.hardware), layout.tensor, layout.expert, copies)

    def _pieces_of(self, layout: Layout) -> dict[int, list[_Piece]]:
        if (key := self.key_of(layout)) not in self._pieces:
            shards = self._shards(layout)
            tensor, spread = (
                among(shards.hardware, self._slowest(layout, across_copies=across)) for across in (False, True)
            )
            self._pieces[key] = {
                unit: list(self._cut(self._members[unit], shards, tensor, spread)) for unit in set(self._first_of_kind)
            }
        return self._pieces[key]

    def _cut(self, members: Sequence[int], shards: Shards, tensor: Hardware, spread: Hardware) -> Iterator[_Piece]:
        """Cut and price one unit. `tensor` and `spread` are the hardware of the two kinds of group."""
        roles, graph = self._roles, self.graph
        if shards.parts == shards.expert_ranks == 1:
            yield from (_Piece(graph.ops[at], None, None) for at in members)
            return
        ops = [shards.of(at, 0) if roles.role[at] in (*IN_SLICES, Role.ROWS) else graph.ops[at] for at in members]
        ops = [_with_weights_named(graph.ops[at], op) for at, op in zip(members, ops, strict=True)]
        inner = [edge for at in members for edge in roles.inputs[at] if graph.dependencies[edge].source in members]
        joined = (edge for edge in inner if not self._collective_after(graph.dependencies[edge].source))
        if any(map(is_priced, ops)):
            block = replace(graph, ops=tuple(ops), edges=tuple(self._edge(edge, shards) for edge in joined))
            ops = list(price(block, shards.hardware).ops)
        for at, op in zip(members, ops, strict=True):
            before, after = None, None
            if shards.spreads(at) and shards.replicas > 1:  # With one copy, each rank has all tokens already.
                is_first = roles.role[at] is Role.COLUMNS
                routed = share((roles.input_bytes if is_first else roles.output_bytes)[at], 0, shards.parts)
                exchange = _collective("all_to_all", routed, shards.expert_ranks, spread)
                before, after = (exchange, None) if is_first else (None, exchange)
            if not after and shards.parts > 1 and (family := self._collective_after(at)):
                size = roles.output_bytes[at]
                size = size if family == "all_reduce" else shards.slice_bytes(at, size, 0)
                after = _collective(family, size, shards.parts, tensor)
            yield _Piece(op, before, after)

    def _collective_after(self, at: int) -> str | None:
        """Name the collective that makes the op's result whole, if anything needs it so."""
        roles = self._roles
        if roles.role[at] not in (*IN_SLICES, *IN_TERMS) or at in roles.stored:
            return None
        is_terms = roles.role[at] in IN_TERMS
        takes_part = roles.reads_terms if is_terms else roles.reads_slices
        if roles.is_result(at) or not all(takes_part(one) for one in roles.readers[at] if at in roles.sources[one]):
            return "all_reduce" if is_terms else "all_gather"
        return None

    def _edge(self, at: int, shards: Shards) -> Edge:
        edge, source = self.graph.edges[at], self.graph.dependencies[at].source
        if self._roles.role[source] not in IN_SLICES or self._collective_after(source):
            return edge
        return Edge(edge.source, edge.target, shards.slice_bytes(source, edge.size_bytes, 0), edge.tensor)

    def _write(self, layout: Layout) -> Graph:
        graph, pieces, shards, names = (
            self.graph,
            self._pieces_of(layout),
            self._shards(layout),
            UniqueNames(self.graph.index),
        )
        ops, edges, first, last = list[Op](), list[Edge](), dict[str, str](), dict[str, str]()
        for members, kind in zip(self._members, self._first_of_kind, strict=True):
            for at, piece in zip(members, pieces[kind], strict=True):
                own, size = graph.ops[at], self._roles.output_bytes[at]
                named = _with_weights_named(own, piece.op)
                run = [replace(named, name=own.name, origin=own.origin, group=own.group)]
                for place, exchange in ((0, piece.before), (2, piece.after)):
                    if exchange:
                        name = names.fresh(f"{own.name}#{exchange.name}")
                        run.insert(place, replace(exchange, name=name, origin=own.name, group=own.group))
                ops += run
                edges += [Edge(a.name, b.name, size if a.name == own.name else 0) for a, b in pairwise(run)]
                first[own.name], last[own.name] = run[0].name, run[-1].name
        for edge in (self._edge(at, shards) for at in range(len(graph.edges))):
            edges.append(Edge(last[edge.source], first[edge.target], edge.size_bytes, edge.tensor))
        meta = (graph.meta if isinstance(graph.meta, dict) else {}) | {_RANK_NOTE: [layout.tensor, layout.expert]}
        name = f"{graph.name}, one rank of {max(layout.tensor, layout.expert)}"
        return replace(graph, ops=tuple(ops), edges=tuple(edges), meta=meta, name=name)

    def outline(self, layout: Layout, caches: int = 1) -> Graph:
        """Return a chain with one op for each unit, which has its time, its weights, and that many of its caches."""
        gap_ns, ops = self.hardware.kernel_gap_ns, list[Op]()
        units, known = self.unit_ops(layout), dict[int, Op]()
        shared = {name for op in units[0] for name in op.weights} & {name for op in units[-1] for name in op.weights}
        for unit, (own, kind) in enumerate(zip(units, self._first_of_kind, strict=True)):
            if kind not in known:
                tied = {name: size for op in own for name, size in op.weights.items() if name in shared}
                tied = tied if self._first_of_kind.count(kind) == 1 else {}
                state_bytes = sum(op.state_bytes for op in own)
                known[kind] = Op(
                    "",
                    max(0, sum(op.duration_ns + gap_ns for op in own if op.duration_ns) - gap_ns),
                    weight_bytes=resident_bytes(own) - state_bytes - sum(tied.values()),
                    state_bytes=state_bytes * caches,
                    weights=tied,
                )
            ops.append(replace(known[kind], name=str(unit)))
        edges = (Edge(str(unit), str(unit + 1), size) for unit, size in enumerate(self._handed_bytes))
        return Graph(tuple(ops), tuple(edges))

    @cached_property
    def _handed_bytes(self) -> list[int]:
        """For each unit but the last, what the next one reads of it."""
        unit_of = {at: unit for unit, members in enumerate(self._members) for at in members}
        payloads: list[dict[Hashable, int]] = [{} for _ in self.units[1:]]
        for source, target, payload, size in self.graph.dependencies:
            if unit_of[target] == unit_of[source] + 1:
                payloads[unit_of[source]][payload] = size
        return [sum(sizes.values()) for sizes in payloads]


def _with_weights_named(whole: Op, piece: Op) -> Op:
    """Name the piece's tied weights after the whole op's. A part of a weight gets a name of its own."""
    tied = zip(whole.weights.items(), piece.weights.values(), strict=True)
    return replace(piece, weights={name if part == size else f"{name}#{part}": part for (name, size), part in tied})


def _collective(family: str, input_bytes: int, ranks: int, hardware: Hardware) -> Op:
    """Price a collective. It keeps no `work`, since only its own group's links give its time."""
    cost = estimate(collective_work(family, input_bytes, ranks), hardware)
    return Op(family, cost.duration_ns, cost.demand, type=_TYPES[family], timing="estimated")
