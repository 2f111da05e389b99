"""Exports a GE custom stream pass. Its source and build file are always the same; the plan is data beside them."""

from importlib.resources import files

from streamplan.exporters.ge_pass.assignment import assignment
from streamplan.exporters.ge_pass.fitness import require_applicable
from streamplan.exporters.request import Exported, ExportRequest

FIXED, DATA = ("CMakeLists.txt", "pairing.h", "stream_pass.cpp"), "assignment.inc"


def export(request: ExportRequest) -> Exported:
    require_applicable(request.graph, request.plan, request.force)
    fixed = {name: files(__name__).joinpath(name).read_bytes() for name in FIXED}
    return fixed | {DATA: assignment(request.graph, request.plan).encode("ascii")}
