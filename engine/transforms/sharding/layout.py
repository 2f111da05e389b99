"""Decides for each op whether it stays whole, is replicated, or is split by columns or rows over the devices."""

from collections.abc import Sequence
from enum import Enum, auto

from streamplan.models.graph import Graph
from streamplan.models.op import Op, resident_bytes
from streamplan.transforms.sharding.kinds import MOVES, ShardingKind, adds, dims_of, family_of, is_linear, kind_of

LARGE_BYTES = 2**20
"""An op that keeps this much on its device is worth splitting for memory's sake, and is too large to copy."""
MINOR_SHARE = 20
"""But an element-wise op with less than one such part of the graph's memory, a table of positions say, is copied."""
MAX_SHAPE_BYTES = 128
"""A larger result of an op that reads only shapes is a new tensor like its input."""
MAX_UNPACKING = 32
"""A result that is more times as large as what its op keeps comes from an input of the graph."""
_LEAST_SIDE = 8
"""A weight matrix with a shorter side, such as the frequencies of a rotary embedding, is not split."""
_PRODUCTS = (ShardingKind.LINEAR, ShardingKind.PRODUCT, ShardingKind.ATTENTION, ShardingKind.EXPERTS)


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
    TERMS = auto()
    """It is linear, so each device runs it in full on its own terms, and they are added up later."""


IN_SLICES = (Role.COLUMNS, Role.SLICED)
IN_TERMS = (Role.ROWS, Role.TERMS)


class ShardLayout:
    """The role of each op and the sizes of its tensors, in lists by position in `Graph.ops`.

    In a graph with attention, or with no op that is large or takes `long_ns`, every weight matrix is split.
    """

    def __init__(self, graph: Graph, long_ns: int = 0) -> None:
        self.graph, self._long_ns = graph, long_ns
        self.rank = {at: place for place, at in enumerate(graph.order)}
        self.inputs: list[list[int]] = [[] for _ in graph.ops]
        """Positions in `Graph.edges`."""
        self.readers: list[list[int]] = [[] for _ in graph.ops]
        self.sources: list[dict[int, int]] = [{} for _ in graph.ops]
        """The ops whose data it reads, with the bytes of the largest payload."""
        payloads: list[dict[object, int]] = [{} for _ in graph.ops]
        sent = [0] * len(graph.ops)
        for at, (source, target, payload, size) in enumerate(graph.dependencies[: len(graph.edges)]):
            self.inputs[target].append(at)
            self.readers[source].append(target)
            sent[source] = max(sent[source], size)
            if size:
                payloads[target][payload] = size
                self.sources[target][source] = max(size, self.sources[target].get(source, 0))
        self.stored: dict[int, int] = {}
        """The ops that only transpose, convert or unpack what a device keeps, with the bytes of that."""
        self.held_bytes = [self._held_bytes(at) for at in range(len(graph.ops))]
        """An op's weights and state, with those that reach it through `stored` ops."""
        for at in graph.order:
            self._note_stored(at, sent[at])
        self.input_bytes = [
            sum(sizes.values()) - sum(size for source, size in self.sources[at].items() if source in self.stored)
            for at, sizes in enumerate(payloads)
        ]
        self.output_bytes = [
            sent[at] if self.readers[at] else _unread_bytes(op, list(payloads[at].values()))
            for at, op in enumerate(graph.ops)
        ]
        self.kind = [kind_of(op, len(payloads[at]), self._has_weights(at)) for at, op in enumerate(graph.ops)]
        self._minor_bytes = resident_bytes(graph.ops) // MINOR_SHARE
        products = [at for at, kind in enumerate(self.kind) if kind in _PRODUCTS]
        self._heaviest = max((self.held_bytes[at] for at in products), default=0)
        has_scores = ShardingKind.PRODUCT in self.kind and "softmax" in map(family_of, graph.ops)
        self._splits_all = has_scores or ShardingKind.ATTENTION in self.kind or not any(map(self._is_large, products))
        self._replicated: set[int] = set()
        while self._place_all():
            pass
        self._settle_backwards()

    @property
    def splits_a_product(self) -> bool:
        return any(self.roots.values())

    def reads_slices(self, at: int) -> bool:
        """Whether the op takes an input that is in slices as it lies, with no gather."""
        return self.role[at] in (Role.SLICED, Role.ROWS) or self.kind[at] is ShardingKind.SHAPE

    def reads_terms(self, at: int) -> bool:
        """Whether the op takes an input that is in terms as it lies, with no all-reduce."""
        return self.role[at] is Role.TERMS or self.kind[at] is ShardingKind.SHAPE

    def is_result(self, at: int) -> bool:
        """Whether the op makes one of the graph's results."""
        return not (self.readers[at] or self.kind[at] is ShardingKind.SHAPE or self.graph.ops[at].state_bytes)

    def _held_bytes(self, at: int) -> int:
        return resident_bytes([self.graph.ops[at]])

    def _note_stored(self, at: int, sent_bytes: int) -> None:
        fed = [self.stored[source] for source in self.sources[at] if source in self.stored]
        self.held_bytes[at] += sum(fed)
        is_enough = self.held_bytes[at] and self.held_bytes[at] * MAX_UNPACKING >= sent_bytes
        if is_enough and len(fed) == len(self.sources[at]) and family_of(self.graph.ops[at]) in MOVES:
            self.stored[at] = self.held_bytes[at]

    def _has_weights(self, at: int) -> bool:
        op = self.graph.ops[at]
        fed = (source for source in self.sources[at] if source in self.stored)
        return bool(op.weight_bytes or op.weights) or any(map(self._has_weights, fed))

    def _is_large(self, at: int) -> bool:
        return self.held_bytes[at] >= LARGE_BYTES or self.graph.ops[at].duration_ns > self._long_ns

    def _place_all(self) -> bool:
        """Give each op a role. Return whether that found more projections to replicate, and so must be done again."""
        self.role = [Role.WHOLE] * len(self.graph.ops)
        self.roots: dict[int, frozenset[int]] = {}
        """For an op whose result is in slices: the products that made them."""
        self._gathered: set[int] = set()
        self._after_products: set[int] = set()
        known = len(self._replicated)
        for at in self.graph.order:
            self._place(at)
        return len(self._replicated) > known

    def _place(self, at: int) -> None:
        """Give an op its role. Once a result has been gathered for one reader, later readers use the whole for free."""
        sliced = [source for source in self.sources[at] if source in self.roots and source not in self._gathered]
        roots = frozenset[int]().union(*(self.roots[source] for source in sliced))
        if self.kind[at] in _PRODUCTS or not self._after_products.isdisjoint(self.sources[at]):
            self._after_products.add(at)
        role = self.role[at] = self._role(at, roots)
        if not self.reads_slices(at):
            self._gathered.update(sliced)
            self._replicated.update(filter(self._is_bottleneck, roots))
        if role in IN_SLICES:
            self.roots[at] = frozenset({at}) if self.kind[at] in _PRODUCTS else roots

    def _is_bottleneck(self, at: int) -> bool:
        """Whether it is a light projection to few columns, as a router's or latent attention's. Runtimes copy those."""
        dims = dims_of(self.graph.ops[at]) if self.kind[at] is ShardingKind.LINEAR else ()
        return bool(dims) and 2 * dims[2] <= dims[3] and 2 * self.held_bytes[at] <= self._heaviest

    def _role(self, at: int, roots: frozenset[int]) -> Role:
        op, kind = self.graph.ops[at], self.kind[at]
        if op.device is not None or op.group is not None or kind is ShardingKind.SINGLE:
            return Role.WHOLE
        if kind is ShardingKind.SHAPE and not self.inputs[at] and self.held_bytes[at] >= LARGE_BYTES:
            return Role.SLICED  # It holds weights that this step does not read.
        # Without the result's size, the exchange that a split needs could not be priced.
        is_sized = self.output_bytes[at] or (roots and kind is ShardingKind.LOCAL)
        if is_sized and (role := self._from_slices(at, roots) if roots else self._from_whole(at)):
            return role
        if at in self._replicated or at in self.stored or op.state_bytes:
            return Role.COPIED
        own_bytes = self._held_bytes(at)
        heavy = own_bytes >= LARGE_BYTES and (kind is not ShardingKind.LOCAL or own_bytes >= self._minor_bytes)
        sources = [self.graph.dependencies[edge].source for edge in self.inputs[at]]
        fed_by_one_device = sources and all(self.role[source] is Role.WHOLE for source in sources)
        return Role.WHOLE if heavy or fed_by_one_device else Role.COPIED

    def _from_slices(self, at: int, roots: frozenset[int]) -> Role | None:
        """Return the role of an op that reads slices, or None if they must be gathered."""
        match self.kind[at]:
            case ShardingKind.LINEAR if self._is_batched(at) and not all(map(self._is_batched_columns, roots)):
                return Role.SLICED  # It has a matrix for each head.
            case ShardingKind.LINEAR | ShardingKind.EXPERTS:
                return Role.ROWS
            case ShardingKind.PRODUCT | ShardingKind.ATTENTION | ShardingKind.LOCAL | ShardingKind.LOOKUP:
                return Role.SLICED
            case ShardingKind.ROW_WISE if all(self._has_whole_rows(at, root) for root in roots):
                return Role.SLICED
            case ShardingKind.SHAPE if self.readers[at] and self.output_bytes[at] > MAX_SHAPE_BYTES:
                return Role.SLICED
        return None

    def _is_batched(self, at: int) -> bool:
        return family_of(self.graph.ops[at]) == "batched_matmul"

    def _is_batched_columns(self, at: int) -> bool:
        return self._is_batched(at) and self.role[at] is Role.COLUMNS

    def _has_whole_rows(self, at: int, root: int) -> bool:
        """Whether each row that the op reads lies within one head of what the root made."""
        op, made = self.graph.ops[at], dims_of(self.graph.ops[root])
        if self.kind[root] is ShardingKind.PRODUCT and family_of(op) == "softmax":
            return True
        if not (made and dims_of(op)):
            return False
        rows, length = dims_of(op)
        if self.role[root] is Role.COLUMNS:
            if rows * length < made[-3] * made[-2] and self._is_bottleneck(root):
                return False  # It reads one part of the result, such as the latent beside the rotary key.
            return 2 * length <= made[-2] and not made[-2] % length
        return length <= made[-1 if self.kind[root] is ShardingKind.ATTENTION else -2]

    def _from_whole(self, at: int) -> Role | None:
        """Return the role of an op that reads no slices, or None if it is not split."""
        op, kind = self.graph.ops[at], self.kind[at]
        if kind in (ShardingKind.LINEAR, ShardingKind.EXPERTS):
            is_wanted = self._is_large(at) or self._splits_all
            is_thin = min(dims_of(op)[-2:], default=_LEAST_SIDE) < _LEAST_SIDE
            return Role.COLUMNS if is_wanted and not is_thin and at not in self._replicated else None
        if kind is ShardingKind.ATTENTION:
            projects = self._has_weights(at) and len(self.sources[at]) < 3
            return Role.COLUMNS if projects else Role.SLICED
        if kind is ShardingKind.PRODUCT:
            return Role.SLICED if self._is_large(at) and not self._splits_all else None
        if kind is ShardingKind.LOOKUP and at not in self._after_products:
            return Role.ROWS if self.held_bytes[at] >= min(LARGE_BYTES, self._heaviest or LARGE_BYTES) else None
        return Role.TERMS if self._keeps_terms(at) else None

    def _keeps_terms(self, at: int) -> bool:
        """Whether the all-reduce can wait until after this op, as it does until the experts' results are combined."""
        op, sources = self.graph.ops[at], self.sources[at]
        terms = [source for source in sources if self.role[source] in IN_TERMS]
        others = {reader for source in terms for reader in self.readers[source] if source in self.sources[reader]}
        if not terms or op.state_bytes or [at] != [one for one in others if self.kind[one] is not ShardingKind.SHAPE]:
            return False
        if adds(op):  # One device adds an expert's bias.
            return len(sources) > 1 and all(one in terms or self.kind[one] is ShardingKind.LOOKUP for one in sources)
        grows = family_of(op) in MOVES and self.output_bytes[at] > sources[terms[0]]
        return len(terms) == 1 and is_linear(op) and not grows

    def _settle_backwards(self) -> None:
        """Cut what is stored as its readers need it, and copy nothing that only one device reads."""
        for at in reversed(self.graph.order):
            if self.role[at] is not Role.COPIED:
                continue
            roles = {self.role[reader] for reader in self.readers[at] if self.kind[reader] is not ShardingKind.SHAPE}
            if at in self.stored and roles and roles <= {*IN_SLICES, Role.ROWS}:
                self.role[at] = Role.SLICED
            elif all(self.role[reader] is Role.WHOLE for reader in self.readers[at]):
                self.role[at] = Role.WHOLE


def _unread_bytes(op: Op, inputs: Sequence[int]) -> int:
    """Estimate the size of a result that no edge carries: the rest of the op's traffic, else its largest input."""
    left = op.work.moved_bytes - sum(inputs) - resident_bytes([op]) if op.work else 0
    return left if left > 0 else max(inputs, default=0)
