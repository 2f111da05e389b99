"""Writes the root graph and each node's stream as C++ tables."""

import re
import string

from streamplan.models.errors import InputError, quote
from streamplan.models.graph import Graph
from streamplan.models.op import Op
from streamplan.models.plan import Plan

_PLAIN = frozenset((string.ascii_letters + string.digits + " _-./:,+=()[]<>@").encode())
_ADDED_LATER = frozenset({"StreamActive"})
"""GE adds such nodes when it splits or activates streams."""
_NUMBERED = re.compile(
    r"trans_[A-Za-z0-9]+_\d|_trans_\d|dynamic_const_\d|PartitionedCall_.*_\d|atomic_addr_clean|fusion_cast_op_\d"
    r"|fusion_format_transfer_\d|_Identity\d|ReshapeRecoveryPass_\d|aipp_node\d|^(?:PlaceHolder|End)\d+$",
    re.DOTALL,
)
"""Names that GE makes with a counter. A fused node joins its members' names, so these may stand anywhere in one."""


def subgraph_of(graph: Graph) -> dict[str, str]:
    """Map each op that was inlined from a call to the graph that it lies in."""
    if graph.ge_stage is None or not any(op.type == "PartitionedCall" for op in graph.ops):
        return {}
    homes = {op.name: _home(op) for op in graph.ops}
    return {name: home for name, home in homes.items() if home not in ("", graph.name)}


def assignment(graph: Graph, plan: Plan) -> str:
    inner = subgraph_of(graph)
    ops = [graph.ops[at] for at in graph.order if graph.ops[at].name not in inner]
    _require_distinct(ops)
    number = {op.name: at for at, op in enumerate(ops)}
    stream = {name: at for at, one in enumerate(plan.streams) for name in one.ops}
    may_be_absent: dict[tuple[int, int], bool] = {}
    for edge in graph.edges:
        if edge.source in number and edge.target in number:
            pair = number[edge.source], number[edge.target]
            is_control = graph.ge_stage is not None and edge.tensor is None
            may_be_absent[pair] = may_be_absent.get(pair, True) and is_control
    lines = [
        "// Written by streamplan: data for stream_pass.cpp.",
        "",
        "// In the graph's order: name, type, stream of the plan, is numbered, may be absent.",
        "const PlannedNode kNodes[] = {",
        *(_node_row(op, stream[op.name]) for op in ops),
        "  {nullptr, nullptr, -1, false, false},",
        "};",
        "",
        "// From and to, as positions in kNodes; may be absent.",
        "const PlannedEdge kEdges[] = {",
        *(f"  {{{source}, {target}, {_flag(flag)}}}," for (source, target), flag in sorted(may_be_absent.items())),
        "  {-1, -1, false},",
        "};",
        "",
        f"const char *const kSubgraphs[] = {{{', '.join([*map(literal, sorted(set(inner.values()))), 'nullptr'])}}};",
    ]
    return "\n".join(lines) + "\n"


def literal(text: str) -> str:
    """Write a C++ string. Escapes are octal, since a hexadecimal one would swallow the next character."""
    data = text.encode(errors="surrogatepass")
    return '"' + "".join(chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in data) + '"'


def _node_row(op: Op, stream: int) -> str:
    flags = _flag(bool(_NUMBERED.search(op.name))), _flag(op.type in _ADDED_LATER)
    return f"  {{{literal(op.name)}, {literal(op.type or '')}, {stream}, {', '.join(flags)}}},"


def _flag(value: bool) -> str:
    return str(value).lower()


def _home(op: Op) -> str:
    """Name the graph that an op came from. Its origin is `graph: node`; if its name was taken, it is `graph/node`."""
    origin = op.origin or ""
    return origin.removesuffix(f": {op.name}") if origin.endswith(f": {op.name}") else origin.partition(": ")[0]


def _require_distinct(ops: list[Op]) -> None:
    seen: dict[str, str] = {}
    for op in ops:
        if (other := seen.setdefault(op.name.partition("\0")[0], op.name)) != op.name:
            raise InputError(
                f"GE ends a name at a NUL, so it cannot tell {quote(other)} from {quote(op.name)}; rename one of them"
            )
