"""Counts the work of ops that communicate with other ranks."""

import re
from collections.abc import Sequence
from dataclasses import replace

from streamplan.costs.ops.families import counted
from streamplan.costs.ops.tensors import Tensor, main_dtype
from streamplan.models.costs import Work

_FAMILIES = (
    ("reducescatter", "reduce_scatter"),
    ("allgather", "all_gather"),
    ("all(to|2)all|dispatch|combine", "all_to_all"),
    ("reduce|replicasum|barrier", "all_reduce"),
    ("b(road)?cast", "broadcast"),
)


def collective_named(name: str) -> str:
    """Return the family of a collective's name, in any format. What names no other is a `send`."""
    word = re.sub(r"[^a-z0-9]", "", name.lower())
    return next((family for pattern, family in _FAMILIES if re.search(pattern, word)), "send")


def collective(family: str, inputs: Sequence[Tensor], ranks: int | None = None) -> Work:
    """Count a collective by one rank's `inputs`: for an all-gather its shard, and for a receive what arrives."""
    return replace(counted(family, 0, inputs, main_dtype(inputs)), ranks=ranks)


def sent_bytes(family: str, input_bytes: int, ranks: int) -> int:
    """Count what one rank sends in a ring, from the size of its input."""
    if family == "all_gather":
        return input_bytes * (ranks - 1)
    if family in ("send", "broadcast"):
        return input_bytes
    return (2 if family == "all_reduce" else 1) * input_bytes * (ranks - 1) // ranks


def with_collective(kernel: Work, family: str, inputs: Sequence[Tensor], ranks: int | None = None) -> Work:
    """Fuse a collective into a kernel, which keeps its cores while it sends. Unknown ranks count as two."""
    size = sum(tensor.size_bytes for tensor in inputs)
    return replace(kernel, ranks=ranks, sent_bytes=sent_bytes(family, size, ranks or 2))
