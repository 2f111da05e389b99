"""Names and seals the graph file that is written beside a plan, so that only an unedited one is ever replaced.

It carries a seal: a hash of its own name and content. So streamplan knows its own unchanged file with no record
elsewhere, also after the folder is moved or the plan is deleted. An edit, or a copy under a new name, breaks the seal.
"""

import hashlib
import os
import re
from pathlib import Path

from streamplan.formats.content import read_bytes, read_head
from streamplan.formats.graph_json import graph_to_json
from streamplan.formats.json_text import dump_json
from streamplan.models.errors import InputError
from streamplan.models.graph import Graph
from streamplan.system.outputs import Ownership

_BLANK = "0" * 64
_SEAL = re.compile(rb'\{\s*"format": "[^"]*",\s*"seal": "([0-9a-f]{64})"')


def companion_path(plan_path: str) -> str:
    """Return the default path of a plan's graph: `plan.graph.json` for `plan.json`."""
    packed = ".gz" if plan_path.endswith(".gz") else ""
    return f"{plan_path.removesuffix(packed).removesuffix('.json')}.graph.json{packed}"


def sealed_graph(graph: Graph, path: str) -> bytes:
    """Return the content of a graph file that is sealed for this path."""
    document = graph_to_json(graph)
    blank = dump_json({"format": document["format"], "seal": _BLANK} | document)
    return blank.replace(_BLANK.encode(), _seal(blank, Path(path)), 1)


def _is_sealed(path: Path) -> bool:
    try:
        found = _SEAL.match(read_head(path))
        return found is not None and found[1] == _seal(read_bytes(path).replace(found[1], _BLANK.encode(), 1), path)
    except InputError:
        return False


def _seal(blank: bytes, path: Path) -> bytes:
    digest = hashlib.sha256(os.fsencode(path.name) + b"\0")
    digest.update(blank)
    return digest.hexdigest().encode()


SEALED = Ownership(_is_sealed, "the plan's graph goes there, so move it, or give the plan another name")
