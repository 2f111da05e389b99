"""Loads a plan from a plan file, or from a GE dump that has stream ids."""

import os
import warnings

from streamplan.formats.content import read_bytes, read_head
from streamplan.formats.documents import reading
from streamplan.formats.json_text import parse_json
from streamplan.formats.plan_json import plan_from_json
from streamplan.importers.registry import importer_of
from streamplan.loading.sources import FilePath
from streamplan.models.errors import InputError, StreamplanWarning, within_memory
from streamplan.models.graph import Graph
from streamplan.models.plan import Plan

_GE_DUMP = "streamplan.importers.ge.dump"


def load_plan(path: FilePath) -> Plan:
    """Load a plan file, or GE's own plan from a dump that has stream ids."""
    where, data = os.fspath(path), read_bytes(path)
    with within_memory(where):
        if (importer := importer_of(data)) is None:
            return plan_from_json(parse_json(data, where), where)
        if importer == _GE_DUMP and (plan := _plan_in(data, where)):
            return plan
    raise InputError(f"{where}: this is a graph with no stream ids, not a plan; give a plan, or GE's Build dump")


def compilers_plan(source: FilePath | Graph) -> Plan | None:
    """Return the compiler's own plan if the file is a compiled GE dump. Of other files only the head is read."""
    if isinstance(source, Graph) or not os.path.isfile(source):
        return None
    return _plan_in(read_bytes(source), os.fspath(source)) if importer_of(read_head(source)) == _GE_DUMP else None


def _plan_in(data: bytes, where: str) -> Plan | None:
    from streamplan.importers.ge.dump import read
    from streamplan.loading.ge_plan import plan_of

    with within_memory(where), reading(where), warnings.catch_warnings(action="ignore", category=StreamplanWarning):
        dump = read(data, where)
        return plan_of(dump) if dump.is_compiled else None
