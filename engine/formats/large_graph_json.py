"""Reads a large graph file into columns, without an object for each op or edge.

It names no fault: it declines whatever is not plainly valid, and the usual reader then takes the file. Only the fields
that differ from op to op are checked here. The rest of an op is its kind, which the usual reader checks once.
"""

import codecs
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Raw, UnsetType

from streamplan.formats.documents import reading
from streamplan.formats.graph_json import GRAPH, OpJson, build_graph, build_op
from streamplan.formats.json_text import parse_json
from streamplan.models import limits
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op
from streamplan.models.table import Table
from streamplan.models.values import to_ns

_AT_ONCE = 2000
"""The ops or edges that are objects at one time."""
_Whole = Annotated[int, Meta(ge=0, le=limits.MAX_WHOLE)]
_Microseconds = Annotated[float, Meta(ge=0, le=limits.MAX_DURATION_NS // 1000)]
_OWN: dict[str, tuple[Any, Any]] = {
    "origin": (str | None, None),
    "weight_bytes": (_Whole, 0),
    "state_bytes": (_Whole, 0),
    "launch_us": (_Microseconds, None),
    "meta": (Raw, None),
}
"""The optional fields that belong to no kind: their types and defaults."""
_SHARED = [name for name in OpJson.__annotations__ if name not in ("name", "duration_us", *_OWN)]

_Op = msgspec.defstruct(
    "_Op",
    [
        ("name", str),
        ("duration_us", _Microseconds),
        *((name, kind, UNSET) for name, (kind, _) in _OWN.items()),
        *((name, Raw, UNSET) for name in _SHARED),
    ],
    forbid_unknown_fields=True,
    gc=False,
)


class _Edge(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    source: str = msgspec.field(name="from")
    target: str = msgspec.field(name="to")
    size_bytes: _Whole | UnsetType = msgspec.field(name="bytes", default=UNSET)
    tensor: str | UnsetType | None = UNSET
    guessed: bool | UnsetType = UNSET


_encode = msgspec.json.Encoder().encode


def large_graph_from_json(data: bytes, where: str, preset: Callable[[str], Hardware] | None = None) -> Graph | None:
    """Return the graph that `graph_from_json` would, or None if this may be no valid graph file in UTF-8."""
    if len(data) > limits.MAX_JSON_BYTES or (b"\\" in data and (b"\\u003a" in data or b"\\u003A" in data)):
        return None
    reader = _Reader()
    try:
        text = memoryview(data)[len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8) :]
        parts = msgspec.json.decode(text, type=dict[str, Raw])
        ops = reader.ops(parts.get("ops", Raw(b"null")))
        edges = reader.edges(parts.get("edges", Raw(b"[]")), ops.column("name"))
        rest = _encode(parts | {name: [] for name in ("ops", "edges") if name in parts})
        checked = GRAPH.validate(_parsed(rest))
    except (ValueError, RecursionError):
        return None
    # msgspec keeps the last of two equal keys. Every key has a colon, so then fewer are written back than were read.
    if reader.colons + rest.count(b":") != data.count(b":"):
        return None
    with reading(where):
        return build_graph(checked, ops, edges, where, preset)


class _Reader:
    def __init__(self) -> None:
        self.colons = 0

    def ops(self, text: Raw) -> Table[Op]:
        columns: dict[str, list[Any]] = {name: [] for name in ("name", "duration_ns", *_OWN)}
        kinds, kind_of = _Numbers(), list[int]()
        for ops in self._pieces(text, _Op, "ops"):
            columns["name"] += map(attrgetter("name"), ops)
            columns["duration_ns"] += map(to_ns, map(attrgetter("duration_us"), ops))
            for name, (_, default) in _OWN.items():
                columns[name] += _column(ops, name, default)
            for op in ops:
                op.name, op.duration_us = "", 0
                op.origin = op.weight_bytes = op.state_bytes = op.launch_us = op.meta = UNSET
            kind_of += map(kinds.__getitem__, map(_encode, ops))
        launches, metas = columns.pop("launch_us"), columns["meta"]
        columns["launch_ns"] = [None if us is None else to_ns(us) for us in launches]
        columns["meta"] = _parsed(_encode(metas)) if any(metas) else metas
        checked = GRAPH.validate({"ops": _parsed(b"[" + b",".join(kinds) + b"]")})
        return Table(list(map(build_op, checked["ops"])), kind_of, columns)

    def edges(self, text: Raw, names: Sequence[str]) -> Table[Edge]:
        columns: dict[str, list[Any]] = {name: [] for name in _Edge.__struct_fields__}
        shared = dict(zip(names, names, strict=True))
        for given in self._pieces(text, tuple[str, str] | _Edge, "edges"):
            edges = [_Edge(*edge) if type(edge) is tuple else edge for edge in given]
            for name in ("source", "target"):
                ends = list(map(attrgetter(name), edges))
                columns[name] += map(shared.get, ends, ends)
            for name, default in (("size_bytes", 0), ("tensor", None), ("guessed", False)):
                columns[name] += _column(edges, name, default)
        return Table([Edge("", "")], [0] * len(columns["source"]), columns)

    def _pieces(self, text: Raw, item: Any, what: str) -> Iterator[list[Any]]:
        items, decoder = msgspec.json.decode(text, type=list[Raw]), msgspec.json.Decoder(list[item])
        limits.check_graph_size(**{what: len(items)})
        for begin in range(0, len(items), _AT_ONCE):
            piece = decoder.decode(_encode(items[begin : begin + _AT_ONCE]))
            self.colons += _encode(piece).count(b":")
            yield piece


class _Numbers(dict[bytes, int]):
    """Numbers its keys as they are first asked for."""

    def __missing__(self, key: bytes) -> int:
        self[key] = len(self)
        return self[key]


def _column(items: Sequence[Any], name: str, default: Any) -> list[Any]:
    return [default if value is UNSET else value for value in map(attrgetter(name), items)]


def _parsed(text: bytes) -> Any:
    text.decode()  # Any other encoding has to be told from the whole file.
    return parse_json(text, "")
