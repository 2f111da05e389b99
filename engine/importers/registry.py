"""Chooses the importer for a file by its content."""

import importlib
import re
from collections.abc import Callable

from streamplan.formats.saved_tables import find_layout
from streamplan.formats.text import head_text
from streamplan.importers.source import GraphSource
from streamplan.importers.table_columns import is_header

_HEAD_BYTES = 1 << 16
_GAP = r"(?:\s+|(?://|#).*\n|/\*(?s:.*?)\*/)*+"
_COMMENTS = rf"\A{_GAP}"
_ATC_JSON = (
    r'\A\s*\{(?:\s*"\w+"\s*:\s*(?:"[^"]*"|\d+)\s*,)*+'
    r'\s*"(?:attr|graph)"\s*:\s*\[\s*\{\s*"(?:key|value|attr|input|name|op)"'
)
_DOT = _COMMENTS + rf'(?:strict\b{_GAP})?(?:di)?graph\b{_GAP}(?:(?:"(?:[^"\\]|\\(?s:.))*+"|[^{{,;\s]){_GAP})*+\{{'


def _text(pattern: str) -> Callable[[bytes], bool]:
    """Make a test of whether a file's beginning, as text, matches the pattern."""
    compiled = re.compile(pattern, re.IGNORECASE)
    return lambda data: bool(compiled.search(head_text(data)))


def _is_node_link(data: bytes) -> bool:
    """Whether the file is networkx's JSON, which has `nodes` at the top where a graph file has `ops`."""
    return _text(r'\A\s*\{(?s:.*?)"nodes"\s*:\s*\[')(data) and not _text(r'"ops"\s*:|"streamplan\.')(data)


def _is_model_config(data: bytes) -> bool:
    return _text(r'\A\s*\{(?s:.*?)"model_type"\s*:')(data) and not _text(r'"ops"\s*:|"streamplan\.|"traceEvents"')(data)


def _is_table_of_ops(data: bytes) -> bool:
    head = head_text(data)
    return not re.match(r'\s*(\{|\[\s*[\[\]{"])', head) and find_layout(head, is_header) is not None


# A test of the file's bytes, and the module whose `read(data, where)` is imported only if it passes.
IMPORTERS: tuple[tuple[Callable[[bytes], bool], str], ...] = (
    (lambda data: data.startswith(b"\x08"), "streamplan.importers.onnx_model.model"),  # Field 1 is the IR version.
    (
        _text(_COMMENTS + r"(?:\w+: .*\n\s*)*+(?:graph|attr|opset_import) \{\s+\w+(?::| \{)"),
        "streamplan.importers.ge.dump",
    ),
    (lambda data: data.startswith(b"IMOD"), "streamplan.importers.ge.dump"),  # ATC's binary model
    (_text(_ATC_JSON), "streamplan.importers.ge.dump"),
    (_text(_DOT), "streamplan.importers.drawings"),
    (_text(r"\A\s*<(?s:.*?)graphml"), "streamplan.importers.drawings"),
    (
        lambda data: data.startswith(b"PK\x03\x04") and b"[Content_Types]" not in data[:_HEAD_BYTES],
        "streamplan.importers.pytorch.archive",
    ),
    (_is_model_config, "streamplan.importers.pytorch.hugging_face"),
    (_is_node_link, "streamplan.importers.drawings"),
    (_is_table_of_ops, "streamplan.importers.table"),
)
MODEL_FORMATS = {
    "streamplan.importers.onnx_model.model": "ONNX",
    "streamplan.importers.pytorch.archive": "PyTorch",
    "streamplan.importers.pytorch.hugging_face": "PyTorch",
}
"""The importers that read a model as its framework has it, before any compiler."""
WITH_ATTRIBUTES = frozenset({"streamplan.importers.table", "streamplan.importers.drawings"})
"""The importers that find an op's fields by the names of columns or attributes."""


def importer_of(data: bytes) -> str | None:
    return next((module for recognises, module in IMPORTERS if recognises(data)), None)


def import_source(data: bytes, where: str) -> GraphSource | None:
    """Read a file with its importer. Return None if no importer knows the format."""
    if (module := importer_of(data)) is None:
        return None
    source: GraphSource = importlib.import_module(module).read(data, where)
    return source
