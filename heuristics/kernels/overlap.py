"""Computes what ops that overlap add to the makespan.

The slow-down stretches the device's clock, and so changes no order. Planners therefore work in the clock's own time,
and add the stretch at the end.
"""

from streamplan.heuristics.compiled import step
from streamplan.heuristics.kernels.arrays import NEVER, Ints, Tables
from streamplan.models.hardware import SLOWDOWN_SCALE


@step
def stretch(t: Tables, last: Ints, previous: Ints, start: Ints, finish: Ints) -> int:
    """The slow-down times the kernels' time that other kernels cover. It uses up `last`, each stream's last op."""
    covered, since = 0, NEVER
    while t.slowdown:
        latest = -1
        for stream in range(len(last)):
            if last[stream] >= 0 and (latest < 0 or finish[last[stream]] > finish[last[latest]]):
                latest = stream
        if latest < 0:
            break
        op = last[latest]
        if finish[op] > start[op]:
            covered += max(0, finish[op] - t.gap - max(start[op], since))
            since = min(since, start[op])
        last[latest] = previous[op]
    return covered // SLOWDOWN_SCALE * t.slowdown + covered % SLOWDOWN_SCALE * t.slowdown // SLOWDOWN_SCALE
