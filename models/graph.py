"""The static graph of ops that is to be planned."""

import copy
import hashlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress, pairwise
from operator import lt, ne
from typing import TYPE_CHECKING, Any, NamedTuple

from streamplan.models.compilation import Compilation
from streamplan.models.constraints import Constraint, require_known_ops
from streamplan.models.digest import edges_text, ops_text
from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.hardware import Hardware
from streamplan.models.limits import MAX_DURATION_NS, MAX_WHOLE, check_graph_size
from streamplan.models.op import Op
from streamplan.models.table import Table
from streamplan.models.topology import find_cycle, invert, lowest_first_order
from streamplan.models.values import count, settle, show_us


@dataclass(frozen=True, slots=True)
class Edge:
    """A precedence: `target` needs `source`. Edges from one op with the same `tensor` carry one payload."""

    source: str
    target: str
    size_bytes: int = 0
    tensor: str | None = None
    guessed: bool = False
    """It was inferred from a trace's order or timing, so the true edges may be others. No runtime gets such a plan."""

    def __post_init__(self) -> None:
        if type(self.size_bytes) is not int or not 0 <= self.size_bytes <= MAX_WHOLE:
            settle(self, size_bytes=count(self.size_bytes, f"the size of {self}", most=MAX_WHOLE))

    def __str__(self) -> str:
        return f"edge {quote(self.source)} -> {quote(self.target)}"


class Dependency(NamedTuple):
    """An edge between positions in `Graph.ops`. Equal payloads are the same data."""

    source: int
    target: int
    payload: Hashable
    size_bytes: int


@dataclass(frozen=True)
class Graph:
    """A valid, acyclic graph. Derived tables refer to ops by their position in `ops`.

    It holds its ops and edges in `op_table` and `edge_table`. A large file is read straight into those, and then `ops`
    and `edges` are made on first use. Code that every solve passes through reads the tables.
    """

    ops: tuple[Op, ...]
    edges: tuple[Edge, ...] = ()
    name: str = "graph"
    hardware: Hardware | None = None
    """The hardware that the durations and demands are for, if that is known."""
    measured_on: str | None = None
    """What ran the ops whose timing is `measured`."""
    meta: Any = field(default=None, hash=False)
    ge_stage: str | None = None
    """If it was read from a GE dump: the stage of compilation that the dump is from."""
    model_format: str | None = field(default=None, compare=False)
    """`ONNX` or `PyTorch`, if it was read from such a model. A graph file does not keep it."""
    host_bound_ns: int | None = field(default=None, compare=False)
    """The measured step of its profile, if the device waited for the host there. A graph file does not keep it."""
    compilation: Compilation = field(default_factory=Compilation)
    """How the model is taken to be compiled where its durations are estimated."""
    constraints: tuple[Constraint, ...] = ()
    """The user's own conditions on its plans."""
    by_nodes: "Graph | None" = field(default=None, init=False, compare=False)
    """If a profile made the ops its kernels: the model's nodes, as it times them. No copy or file keeps this."""

    if TYPE_CHECKING:

        @property
        def op_table(self) -> Table[Op]: ...

        @property
        def edge_table(self) -> Table[Edge]: ...

    def __post_init__(self) -> None:
        tables = {"op_table": Table.of(vars(self).pop("ops")), "edge_table": Table.of(vars(self).pop("edges"))}
        settle(self, **tables, constraints=tuple(self.constraints))
        check_graph_size(self.op_count, len(self.edge_table))
        self._check_names()
        self._check_sizes()
        if self.constraints:
            require_known_ops(self.constraints, self.index)
        if len(self.order) < self.op_count:
            cycle = [self.ops[at].name for at in find_cycle(self.edge_predecessors(), self.order)]
            raise InputError(f"the graph has a cycle, {listing(cycle, ' -> ', 24)}; remove one of these edges")

    def __repr__(self) -> str:
        return f"<Graph {quote(self.name)}: {self.op_count} ops, {len(self.edge_table)} edges>"

    def untimed(self) -> "Graph":
        """Return the graph without the constraints that a plan keeps only at the predicted times."""
        if not self.constraints:
            return self
        graph = copy.copy(self)
        graph.__dict__.pop("digest", None)
        settle(graph, constraints=tuple(one for one in self.constraints if one.kind not in ("no_overlap", "deadline")))
        return graph

    def compiled_from(self, by_nodes: "Graph | None") -> "Graph":
        """Return a copy with this `by_nodes`."""
        graph = copy.copy(self)
        settle(graph, by_nodes=by_nodes)
        return graph

    def on(self, hardware: Hardware) -> "Graph":
        """Return a copy for this hardware. Unlike `replace`, it does not check the ops and edges again."""
        graph = copy.copy(self)
        settle(graph, hardware=hardware, by_nodes=None)
        return graph

    @property
    def op_count(self) -> int:
        return len(self.op_table)

    @cached_property
    def index(self) -> Mapping[str, int]:
        return dict(zip(self.op_table.column("name"), range(self.op_count), strict=True))

    @cached_property
    def edge_ends(self) -> tuple[Sequence[int], Sequence[int]]:
        """The position of each edge's source, and of its target."""
        position, edges = self.index.__getitem__, self.edge_table
        return list(map(position, edges.column("source"))), list(map(position, edges.column("target")))

    @cached_property
    def order(self) -> Sequence[int]:
        """The graph order: the topological order that always takes the first ready op in `ops`."""
        if all(map(lt, *self.edge_ends)):
            return tuple(self.index.values())
        before = self.edge_predecessors()
        return tuple(lowest_first_order(before, invert(before)))

    @cached_property
    def dependencies(self) -> Sequence[Dependency]:
        """The edges, and one from each collective to the next: ranks that disagree on their order deadlock."""
        edges = self.edge_table
        named = enumerate(zip(edges.column("source"), edges.column("tensor"), strict=True))
        payloads = (at if pair[1] is None else pair for at, pair in named)
        given = map(Dependency, *self.edge_ends, payloads, edges.column("size_bytes"))
        return (*given, *(Dependency(first, second, (first,), 0) for first, second in pairwise(self._collectives())))

    @cached_property
    def precedences(self) -> tuple[Sequence[int], Sequence[int]]:
        """The sources and the targets of the `dependencies` that a plan for one device must order."""
        sources, targets = self.edge_ends
        if collectives := self._collectives():
            sources, targets = [*sources, *collectives[:-1]], [*targets, *collectives[1:]]
        if self.streamless:
            kept = [source not in self.streamless for source in sources]
            sources, targets = list(compress(sources, kept)), list(compress(targets, kept))
        return sources, targets

    @cached_property
    def streamless(self) -> frozenset[int]:
        """The ops that nothing on one device waits for: marked so, taking no time, and following only such ops."""
        found: set[int] = set()
        if any(op.streamless for op in self.op_table.kinds):
            before = self.edge_predecessors()
            for at in self.order:
                op = self.ops[at]
                acts = op.duration_ns or op.modes or op.collective or op.sync or op.launch_ns is not None
                if op.streamless and not acts and found.issuperset(before[at]):
                    found.add(at)
        return frozenset(found)

    @cached_property
    def has_host(self) -> bool:
        """Whether any op gives its own launch time, or makes the host wait."""
        ops = self.op_table
        return any(op.sync for op in ops.kinds) or ops.column("launch_ns").count(None) < len(ops)

    @cached_property
    def resident_bytes(self) -> int:
        """The weights and state of all ops on one device."""
        ops = self.op_table
        tied = {weight: size for op in ops.kinds if op.weights for weight, size in op.weights.items()}
        return sum(chain(ops.column("weight_bytes"), ops.column("state_bytes"), tied.values()))

    @cached_property
    def edge_bytes(self) -> int:
        """The sizes of all edges together. A payload counts once for each edge that carries it."""
        return sum(self.edge_table.column("size_bytes"))

    @cached_property
    def digest(self) -> str:
        """A hash of all that decides whether a plan is valid and how long it takes, and of nothing else."""
        digest, ops, edges = hashlib.sha256(), self.op_table, self.edge_table
        quoted = list(map(ascii, names := ops.column("name")))
        payloads = edges.column("size_bytes"), edges.column("tensor")
        for text in chain(ops_text(ops, quoted), edges_text(names, quoted, self.edge_ends, *payloads)):
            digest.update(text.encode())
        if self.streamless:
            digest.update(ascii(sorted(self.streamless)).encode())
        if any(op.limit_rule for op in ops.kinds):
            rules = [(at, rule) for at, rule in enumerate(ops.column("limit_rule")) if rule]
            digest.update(ascii(rules).encode())
        if self.has_host:
            digest.update(ascii(list(zip(ops.column("launch_ns"), ops.column("sync"), strict=True))).encode())
        if self.constraints:
            digest.update(ascii(sorted({(one.kind, one.ops, one.by_ns or 0) for one in self.constraints})).encode())
        return f"sha256:{digest.hexdigest()}"

    def edge_predecessors(self) -> list[list[int]]:
        before: list[list[int]] = [[] for _ in range(self.op_count)]
        for source, target in zip(*self.edge_ends, strict=True):
            before[target].append(source)
        return before

    def _collectives(self) -> list[int]:
        if not any(op.collective for op in self.op_table.kinds):
            return []
        return list(filter(self.op_table.column("collective").__getitem__, self.order))

    def _check_names(self) -> None:
        if len(self.index) < self.op_count:
            name = next(name for at, name in enumerate(self.op_table.column("name")) if self.index[name] != at)
            raise InputError(f"two ops are named {quote(name)}; give each op its own name")
        try:
            _ = self.edge_ends
        except KeyError:
            ends = ((edge, name) for edge in self.edges for name in (edge.source, edge.target))
            edge, name = next(end for end in ends if end[1] not in self.index)
            advice = suggestion(str(name), self.index, "add that op or remove the edge")
            raise InputError(f"{edge} names the unknown op {quote(name)}; {advice}") from None

    def _check_sizes(self) -> None:
        ops, tensors, sizes = self.op_table, self.edge_table.column("tensor"), self.edge_table.column("size_bytes")
        by_name = dict(zip(tensors, sizes, strict=True))
        if any(map(ne, map(by_name.__getitem__, tensors), sizes)):  # Two ops may still give one name two sizes.
            payloads: dict[tuple[str, str], int] = {}
            for source, tensor, size in zip(self.edge_table.column("source"), tensors, sizes, strict=True):
                if tensor is not None and (first := payloads.setdefault((source, tensor), size)) != size:
                    raise InputError(
                        f"tensor {quote(tensor)} of op {quote(source)} has two sizes, "
                        f"{first} and {size} bytes; give all its edges the same"
                    )
        tied: dict[str, int] = {}
        for kind, op in enumerate(ops.kinds):
            for weight, size in op.weights.items():
                if tied.setdefault(weight, size) != size:
                    raise InputError(
                        f"weight {quote(weight)} has two sizes, {tied[weight]} bytes and {size} in op "
                        f"{quote(ops.column('name')[ops.kind_of.index(kind)])}; give it the same in every op"
                    )
        if sum(ops.column("duration_ns")) > MAX_DURATION_NS:
            raise InputError(f"the durations add up to more than {show_us(MAX_DURATION_NS)}; check their unit")


class _Rows:
    """Stands for a field of a graph until its first use, and then takes the rows of its table."""

    def __init__(self, field: str, table: str) -> None:
        self._field, self._table = field, table

    def __get__(self, graph: Graph | None, _owner: type) -> Any:
        return self if graph is None else vars(graph).setdefault(self._field, getattr(graph, self._table).rows)


# They are set only now, since a dataclass would take them for the fields' defaults.
Graph.ops, Graph.edges = _Rows("ops", "op_table"), _Rows("edges", "edge_table")  # type: ignore[assignment]
