"""`ge-pass`: a GE custom stream pass. Its source and build file are always the same; the plan is data beside them."""

from importlib.resources import files

from streamplan.exporters.ge_pass.assignment import assignment
from streamplan.exporters.ge_pass.fitness import require_applicable
from streamplan.exporters.job import Exported, Job

FIXED, DATA = ("CMakeLists.txt", "pairing.h", "stream_pass.cpp"), "assignment.inc"


def export(job: Job) -> Exported:
    require_applicable(job.graph, job.plan, job.force)
    fixed = {name: files(__name__).joinpath(name).read_bytes() for name in FIXED}
    return fixed | {DATA: assignment(job.graph, job.plan).encode("ascii")}
