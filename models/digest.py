"""Writes the text whose hash a plan stores as its graph's. Stored plans depend on every byte of it."""

from collections.abc import Iterator, Sequence
from itertools import islice

from streamplan.models.op import Op
from streamplan.models.table import Table

_AT_ONCE = 10_000
"""The ops or edges in one piece of the text."""


def ops_text(ops: Table[Op], quoted: Sequence[str]) -> Iterator[str]:
    """Yield, in pieces, each op's (name, modes, stream, device, group, memory, exclusive, collective) as Python."""
    columns = map(ops.column, ("duration_ns", "weight_bytes", "state_bytes"))
    texts = (
        f"({name}, [({duration_ns}, {middle}, ({weight_bytes}, {state_bytes}, {end}"
        for name, duration_ns, weight_bytes, state_bytes, (middle, end) in zip(
            quoted, *columns, ops.by_kind(_shared_text), strict=True
        )
    )
    while piece := "".join(islice(texts, _AT_ONCE)):
        yield piece


def _shared_text(op: Op) -> tuple[str, str]:
    demand = [] if op.exclusive else sorted(op.demand.items())
    modes = "".join([f", {(mode.duration_ns, sorted(mode.demand.items()))!a}" for mode in op.modes])
    return (
        f"{demand!a}){modes}], {op.stream!a}, {op.device!a}, {op.group!a}",
        f"{sorted(op.weights.items())!a}), {op.exclusive!a}, {op.collective!a})",
    )


def edges_text(
    names: Sequence[str],
    quoted: Sequence[str],
    ends: tuple[Sequence[int], Sequence[int]],
    sizes: Sequence[int],
    tensors: Sequence[str | None],
) -> Iterator[str]:
    """Yield, in pieces, the sorted list of each edge's (source, target, size, tensor) as Python."""
    (sources, targets), rank = ends, [0] * len(names)
    for place, op in enumerate(sorted(range(len(names)), key=names.__getitem__)):
        rank[op] = place
    size = len(names)
    keys = [rank[source] * size + rank[target] for source, target in zip(sources, targets, strict=True)]
    order = list(range(len(keys)))
    if len(set(keys)) < len(keys):  # Some edges join the same two ops.
        order.sort(key=lambda at: (sizes[at], tensors[at] or ""))
    order.sort(key=keys.__getitem__)
    yield "["
    for begin in range(0, len(order), _AT_ONCE):
        yield ", " * bool(begin) + ", ".join(
            [
                f"({quoted[sources[at]]}, {quoted[targets[at]]}, {sizes[at]}, {tensors[at] or ''!a})"
                for at in order[begin : begin + _AT_ONCE]
            ]
        )
    yield "]"
