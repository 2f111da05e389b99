"""Counts the work of a task in an Ascend profile, from its type and the tensors that the profile lists."""

from functools import lru_cache

from streamplan.importers.ascend.calls import Call, operands_in
from streamplan.importers.ascend.work import on_ai_cpu, work_of
from streamplan.models.costs import Work
from streamplan.profiles.device.tasks import AI_CPU, CUBE, MIX_CUBE, TaskKind


def ascend_work(kind: TaskKind) -> Work | None:
    """Return None if the profile lists no tensors for the task."""
    return _work(kind.type or kind.name, kind.unit, kind.tensors) if kind.tensors else None


@lru_cache(1 << 14)
def _work(op_type: str, unit: str, tensors: str) -> Work | None:
    inputs, input_types, outputs, output_types, input_layouts, output_layouts, *_ = tensors.split("\n") + [""] * 6
    sides = operands_in(inputs, input_types, input_layouts), operands_in(outputs, output_types, output_layouts)
    if sides[0] is None or sides[1] is None:
        return None
    work = work_of(Call(op_type, sides[0], sides[1], on_cube=unit in (CUBE, MIX_CUBE)))
    return on_ai_cpu(work) if work and unit == AI_CPU and work.kind != "communication" else work
