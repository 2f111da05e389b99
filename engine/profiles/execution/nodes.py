"""Reads the file of PyTorch's `ExecutionTraceObserver`: each call, its caller and its tensors."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple

from streamplan.formats.json_stream import json_items
from streamplan.formats.text_stream import open_text
from streamplan.models.errors import InputError, quote

_HEAD = re.compile(
    r'\s*\{(?=[^\[]*"schema"\s*:\s*"[01]\.[0-9])(?:[^\[]*"pid"\s*:\s*([0-9]{1,12}))?[^\[]*"nodes"\s*:\s*\['
)
MAX_TENSOR_BYTES = 2**50


class TensorRef(NamedTuple):
    """A tensor as one call saw it. Both ids stand for addresses, so each may come again after it was freed."""

    tensor: int
    storage: int
    size_bytes: int
    on_host: bool


@dataclass(eq=False, slots=True)
class TraceNode:
    """A call of an operator, or a range around such calls, as autograd and `record_function` make."""

    id: int
    """Ids rise in the order in which the calls began."""
    name: str
    schema: str
    """Empty unless it is a registered operator."""
    arguments: Sequence[Sequence[TensorRef]]
    """The tensors in each argument."""
    switches: Sequence[bool]
    """For each argument, whether it is a true flag or a number other than 0."""
    outputs: Sequence[TensorRef]
    returns_number: bool
    hides_storage: bool
    """Whether it takes or gives a tensor that has no storage of its own, such as a sparse one."""
    children: list["TraceNode"] = field(default_factory=list)

    @property
    def is_operator(self) -> bool:
        """Whether its arguments are all that it touches. Triton's kernels and bare collectives have no schema."""
        return bool(self.schema) or self.name.startswith(("triton_", "record_param_comms"))

    def walk(self, into_operators: bool = True) -> Iterator["TraceNode"]:
        """Yield itself and the calls below it, callers first."""
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += node.children[::-1] if into_operators or not node.is_operator else ()


def is_execution_trace(head: str) -> bool:
    return bool(_HEAD.match(head[:1024]))


def process_of(head: str) -> str | None:
    """Return the id of the process that an execution trace was taken in."""
    return found[1] if (found := _HEAD.match(head[:1024])) else None


def read_nodes(path: Path) -> list[TraceNode]:
    """Return the calls that have no recorded caller, each with those below it."""
    nodes, parents = dict[int, TraceNode](), dict[int, int]()
    with open_text(path) as stream:
        try:
            for raw in json_items(stream, "nodes", path, lambda: None):
                node, parent = _node(raw, path)
                nodes[node.id], parents[node.id] = node, parent
        except InputError as error:
            advice = "call the observer's unregister_callback(), which ends the file"
            raise InputError(str(error).replace("export or copy it again", advice)) from None
    roots: list[TraceNode] = []
    for number in sorted(nodes):
        is_called = parents[number] in nodes and parents[number] < number
        (nodes[parents[number]].children if is_called else roots).append(nodes[number])
    return roots


def _node(raw: Any, path: Path) -> tuple[TraceNode, int]:
    """Read a node and its caller's id. Schema 1.0.1 has plain fields where later ones have `attrs` and `values`."""
    try:
        fields = {attribute["name"]: attribute["value"] for attribute in raw.get("attrs", ())} | raw
        inputs, outputs = (
            side["values"] if isinstance(side, dict) else side for side in (raw["inputs"], raw["outputs"])
        )
        parent = raw["parent"] if "parent" in raw else raw["ctrl_deps"]
        if not (isinstance(raw["id"], int) and isinstance(parent, int)):
            raise TypeError("an id is no whole number")
        node = TraceNode(
            raw["id"],
            intern(raw["name"]),
            intern(fields.get("op_schema") or ""),
            [_tensors(value) for value in inputs],
            [_is_number(value) and bool(value) for value in inputs],
            _tensors(outputs),
            any(map(_is_number, outputs)),
            any(_hides_storage(raw, side) for side in ("input", "output")),
        )
    except (LookupError, TypeError, AttributeError, RecursionError):
        name = raw.get("name") if isinstance(raw, dict) else raw
        raise InputError(
            f"{path}: the node {quote(name)} lacks a valid id, caller, inputs or outputs; give the observer's own file"
        ) from None
    return node, parent


def _hides_storage(raw: Any, side: str) -> bool:
    listed = raw[f"{side}s"]
    values, types = (listed["values"], listed["types"]) if isinstance(listed, dict) else (listed, raw[f"{side}_types"])
    for value, spelling in zip(values, types, strict=False):
        elements = re.findall(r"Tensor\((nullptr)?", spelling)
        tensors = [value] if spelling.startswith("Tensor") else value if elements else []
        real = (one for one in tensors if isinstance(one, list) and len(one) == 6)
        if any(not one[4] and not undefined for one, undefined in zip(real, elements, strict=False)):
            return True
    return False


def _is_number(value: object) -> bool:
    return not (value is None or isinstance(value, str | list | dict))


def _tensors(value: object) -> list[TensorRef]:
    """Find the tensors in a value. One is written as [id, storage, offset, elements, bytes of each, device]."""
    match value:
        case [int(tensor), int(storage), int(), int(elements), int(width), str(device)]:
            size_bytes = min(elements * width, MAX_TENSOR_BYTES)
            return [TensorRef(tensor, storage, size_bytes, device == "cpu")] * (
                size_bytes > 0
            )  # Empty ones share an id.
        case list():
            return [tensor for item in value for tensor in _tensors(item)]
    return []
