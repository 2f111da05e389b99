"""Defines the nodes and tensor descriptors into which every form of GE dump is parsed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import Message

from streamplan.costs.ops.tensors import Tensor, dtype_named
from streamplan.formats.text import decode_text
from streamplan.importers.source import check_shape
from streamplan.models.errors import InputError
from streamplan.models.limits import MAX_WHOLE

CONTROL = -1
"""The port of an edge that carries no data."""


@dataclass(frozen=True, slots=True)
class Descriptor:
    dtype: str = ""
    shape: tuple[int, ...] = ()
    """In the device's layout. An open dimension is negative."""
    origin_shape: tuple[int, ...] = ()
    origin_layout: str = ""
    layout: str = ""

    def __post_init__(self) -> None:
        for shape in (self.shape, self.origin_shape):
            check_shape(shape, least=-MAX_WHOLE - 1)

    def size_bytes(self, open_size: int) -> int:
        dtype = dtype_named(self.dtype)
        return Tensor(tuple(size if size >= 0 else open_size for size in self.shape), dtype).size_bytes if dtype else 0


@dataclass(frozen=True, slots=True)
class GeNode:
    name: str
    type: str
    inputs: Sequence[tuple[str, int]]
    """(producer, port). An input that is not connected has no name."""
    input_descriptors: Sequence[Descriptor]
    output_descriptors: Sequence[Descriptor]
    attributes: Mapping[str, Any]
    stream_id: int
    subgraphs: Sequence[str]


Dump = dict[str, list[GeNode]]
"""The graphs by name, the root first."""


def parse_input(text: str) -> tuple[str, int]:
    """Split `name:port`. Names may hold colons, so the port is what follows the last."""
    match = re.fullmatch(r"(.*):(-?[0-9]{1,9})", text, re.DOTALL)
    return (match[1], int(match[2])) if match else (text, 0)


def text_of(data: bytes, where: str) -> str:
    """Decode a dump, replacing what is not text, since the weights inside it may be any bytes."""
    try:
        return decode_text(data, where)
    except InputError:
        return data.decode(errors="replace")


def parse_into(message: Message, text: str) -> None:
    try:
        text_format.Parse(text, message, allow_unknown_field=True)
    except (text_format.Error, ValueError, RecursionError) as error:
        place = re.match(r"[0-9]+", str(error))
        at = f" at line {place[0]}" if place else ""
        raise InputError(f"this GE dump is truncated or damaged{at}; dump or copy it again") from None
