"""The static graph of ops that is to be planned."""

import copy
import hashlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from streamplan.models.compilation import Compilation
from streamplan.models.constraints import Constraint, require_known_ops
from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.hardware import Hardware
from streamplan.models.limits import MAX_DURATION_NS, MAX_WHOLE, check_graph_size
from streamplan.models.op import Op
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
    """A valid, acyclic graph. Derived tables refer to ops by their position in `ops`."""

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

    def __post_init__(self) -> None:
        settle(self, ops=tuple(self.ops), edges=tuple(self.edges), constraints=tuple(self.constraints))
        check_graph_size(len(self.ops), len(self.edges))
        self._check_names()
        self._check_sizes()
        if self.constraints:
            require_known_ops(self.constraints, self.index)
        if len(self.order) < len(self.ops):
            cycle = [self.ops[at].name for at in find_cycle(self.edge_predecessors(), self.order)]
            raise InputError(f"the graph has a cycle, {listing(cycle, ' -> ', 24)}; remove one of these edges")

    def __repr__(self) -> str:
        return f"<Graph {quote(self.name)}: {len(self.ops)} ops, {len(self.edges)} edges>"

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

    @cached_property
    def index(self) -> Mapping[str, int]:
        return {op.name: at for at, op in enumerate(self.ops)}

    @cached_property
    def order(self) -> Sequence[int]:
        """The graph order: the topological order that always takes the first ready op in `ops`."""
        before = self.edge_predecessors()
        return tuple(lowest_first_order(before, invert(before)))

    @cached_property
    def dependencies(self) -> Sequence[Dependency]:
        """The edges, and one from each collective to the next: ranks that disagree on their order deadlock."""
        index = self.index
        given = (
            Dependency(index[e.source], index[e.target], at if e.tensor is None else (e.source, e.tensor), e.size_bytes)
            for at, e in enumerate(self.edges)
        )
        collectives = [at for at in self.order if self.ops[at].collective]
        return (*given, *(Dependency(first, second, (first,), 0) for first, second in pairwise(collectives)))

    @cached_property
    def streamless(self) -> frozenset[int]:
        """The ops that nothing on one device waits for: marked so, taking no time, and following only such ops."""
        found: set[int] = set()
        if any(op.streamless for op in self.ops):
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
        return any(op.sync or op.launch_ns is not None for op in self.ops)

    @cached_property
    def digest(self) -> str:
        """A hash of all that decides whether a plan is valid and how long it takes, and of nothing else."""
        digest = hashlib.sha256()
        for op in self.ops:
            modes = [(duration, sorted(demand.items())) for duration, demand in op.modes_on({})]
            memory = op.weight_bytes, op.state_bytes, sorted(op.weights.items())
            fields = op.name, modes, op.stream, op.device, op.group, memory, op.exclusive, op.collective
            digest.update(ascii(fields).encode())
        digest.update(ascii(sorted((e.source, e.target, e.size_bytes, e.tensor or "") for e in self.edges)).encode())
        if self.streamless:
            digest.update(ascii(sorted(self.streamless)).encode())
        if rules := [(at, op.limit_rule) for at, op in enumerate(self.ops) if op.limit_rule]:
            digest.update(ascii(rules).encode())
        if self.has_host:
            digest.update(ascii([(op.launch_ns, op.sync) for op in self.ops]).encode())
        if self.constraints:
            digest.update(ascii(sorted({(one.kind, one.ops, one.by_ns or 0) for one in self.constraints})).encode())
        return f"sha256:{digest.hexdigest()}"

    def edge_predecessors(self) -> list[list[int]]:
        before: list[list[int]] = [[] for _ in self.ops]
        for edge in self.edges:
            before[self.index[edge.target]].append(self.index[edge.source])
        return before

    def _check_names(self) -> None:
        if len(self.index) < len(self.ops):
            name = next(op.name for at, op in enumerate(self.ops) if self.index[op.name] != at)
            raise InputError(f"two ops are named {quote(name)}; give each op its own name")
        for edge in self.edges:
            for name in (edge.source, edge.target):
                if name not in self.index:
                    advice = suggestion(str(name), self.index, "add that op or remove the edge")
                    raise InputError(f"{edge} names the unknown op {quote(name)}; {advice}")

    def _check_sizes(self) -> None:
        payloads: dict[tuple[str, str], int] = {}
        for edge in self.edges:
            if edge.tensor is None:
                continue
            if (size := payloads.setdefault((edge.source, edge.tensor), edge.size_bytes)) != edge.size_bytes:
                raise InputError(
                    f"tensor {quote(edge.tensor)} of op {quote(edge.source)} has two sizes, "
                    f"{size} and {edge.size_bytes} bytes; give all its edges the same"
                )
        tied: dict[str, int] = {}
        for op in self.ops:
            for weight, size in op.weights.items():
                if tied.setdefault(weight, size) != size:
                    raise InputError(
                        f"weight {quote(weight)} has two sizes, {tied[weight]} bytes and {size} in op "
                        f"{quote(op.name)}; give it the same in every op"
                    )
        if sum(op.duration_ns for op in self.ops) > MAX_DURATION_NS:
            raise InputError(f"the durations add up to more than {show_us(MAX_DURATION_NS)}; check their unit")
