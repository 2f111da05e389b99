"""Writes graphs, hardware and plans as our JSON files."""

import contextlib
import os

from streamplan.formats.companion import SEALED, companion_path, sealed_graph
from streamplan.formats.graph_json import graph_to_json
from streamplan.formats.hardware_json import hardware_to_json
from streamplan.formats.json_text import dump_json
from streamplan.formats.plan_json import plan_to_json
from streamplan.loading.input_files import input_files
from streamplan.loading.sources import FilePath
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.system.atomic import interrupts_held, is_stream
from streamplan.system.outputs import Outputs


def save(item: Graph | Hardware | Plan, path: FilePath) -> None:
    """Write one of our JSON files, gzipped if the name ends in `.gz`. An old file survives any failure."""
    outputs = Outputs(input_files(item))
    outputs.name(path)
    if isinstance(item, Graph):
        document = graph_to_json(item)
    else:
        document = plan_to_json(item, os.fspath(path)) if isinstance(item, Plan) else hardware_to_json(item)
    outputs.write({path: dump_json(document)})


def claim_companion(outputs: Outputs, plan_path: str | None) -> str | None:
    """Declare the graph file that goes beside a plan, and return its path. A pipe or a device has none."""
    if plan_path is None or is_stream(plan_path):
        return None
    outputs.claim(path := companion_path(plan_path), SEALED)
    return path


def save_pair(outputs: Outputs, graph: Graph, graph_path: str | None, plan: Plan, plan_path: str | None) -> None:
    """Write the graph and the plan, where each has a path, so that both are written or neither.

    Ctrl-C waits for it, unless a pipe could block it for ever.
    """
    may_block = any(map(is_stream, filter(None, (graph_path, plan_path))))
    with contextlib.nullcontext() if may_block else interrupts_held():
        files = {}
        if graph_path:
            is_companion = plan_path is not None and graph_path == companion_path(plan_path)
            files[graph_path] = sealed_graph(graph, graph_path) if is_companion else dump_json(graph_to_json(graph))
        if plan_path:
            files[plan_path] = dump_json(plan_to_json(plan, plan_path))
        outputs.write(files)
