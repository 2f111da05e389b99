"""Refuses, before any work, a source from which no GE stream pass can be made."""

import os

from streamplan.formats.content import read_head
from streamplan.importers.registry import MODEL_FORMATS, importer_of
from streamplan.models.errors import InputError, quote
from streamplan.models.graph import Graph


def require_source_for(target: str | None, source: Graph | str | os.PathLike[str]) -> None:
    """Raise `InputError` for a model under `ge-pass`. Of a file, only the head is read."""
    if target != "ge-pass":
        return
    if isinstance(source, Graph):
        where, kind = quote(source.name), source.model_format
    elif os.path.isfile(where := os.fspath(source)):
        kind = MODEL_FORMATS.get(importer_of(read_head(source)) or "")
    else:
        return
    if kind is not None:
        how, instead = ("run atc", "ge-option") if kind == "ONNX" else ("run it through torchair", "torchair")
        raise InputError(
            f"{where}: a GE pass needs GE's own node names, which this {kind} model lacks; {how} with "
            f"DUMP_GE_GRAPH=2 DUMP_GRAPH_LEVEL=3 and solve the dump ge_proto_*_Build.txt, or use --for {instead}"
        )
