"""Orders a kernel's stages on each pipe: as written, or software-pipelined."""

from itertools import pairwise
from typing import NamedTuple

from streamplan.heuristics.budget import Budget
from streamplan.models.hardware import Hardware
from streamplan.models.pipeline import Flow, Pipeline, Stage
from streamplan.pipelines.kernel.flags import handovers
from streamplan.pipelines.kernel.model import Depths, TiledKernel
from streamplan.pipelines.kernel.tiling import Tiling
from streamplan.pipelines.periodic import plan_pipeline

GRAINS = 40
"""To the longest stage. Only an order is sought, and coarse times are far quicker to search."""


class IssueOrder(NamedTuple):
    """Issues stages by `starts[stage] + step * period`, and then as written. Steps count on from tile to tile."""

    starts: tuple[int, ...]
    period: int

    def lag(self, task: int) -> int:
        """Count the steps by which a stage runs behind the loop's counter."""
        return self.starts[task] // self.period

    def key(self, task: int, step: int) -> tuple[int, int]:
        return self.starts[task] + step * self.period, task

    def suits(self, tiling: Tiling, depths: Depths) -> bool:
        """Whether every set is issued before its wait, so that nothing can deadlock."""
        steps = ((one, *tiling.steps_of(one)) for one in handovers(tiling.kernel, depths))
        return all(self.key(one.source, early) < self.key(one.target, late) for one, early, late in steps)


def as_written(kernel: TiledKernel) -> IssueOrder:
    return IssueOrder((0,) * len(kernel.tasks), 1)


def revisits_a_pipe(kernel: TiledKernel) -> bool:
    """Whether a step's data leaves a pipe and comes back to it. As written, that pipe would idle meanwhile."""
    tasks, left = kernel.tasks, [set[str]() for _ in kernel.tasks]
    for source, target in sorted(pair for ring in kernel.rings if not ring.per_tile for pair in pairwise(ring.users)):
        left[target] |= left[source] | ({tasks[source].pipe} - {tasks[target].pipe})
    return any(task.pipe in pipes for task, pipes in zip(tasks, left, strict=True))


def pipelined(tiling: Tiling, depths: Depths, budget: Budget) -> IssueOrder:
    """Find the inner loop's best order by modulo scheduling.

    Stages that run once a tile go right beside those that they serve.
    """
    kernel, tasks = tiling.kernel, tiling.kernel.tasks
    moves = list(handovers(kernel, depths))
    looping = [(task, ns) for task, (ns, _) in zip(tasks, tiling.durations_ns, strict=True) if task.when == "each"]
    grain_ns = max(1, max(ns for _, ns in looping) // GRAINS)
    stages = [Stage(task.name, -(-ns // grain_ns), task.pipe) for task, ns in looping]
    flows = [Flow(tasks[one.source].name, tasks[one.target].name, one.distance) for one in moves if not one.per_tile]
    hardware = Hardware(event_latency_ns=-(-kernel.core.flag_latency_ns // grain_ns))
    found = plan_pipeline(Pipeline(tuple(stages), tuple(flows), iterations=1, hardware=hardware), budget)
    named, period = found.issue_order
    earliest = min(named.values())
    starts = [named.get(task.name, earliest) - earliest for task in tasks]
    for at in reversed(range(len(tasks))):
        if tasks[at].when == "first":
            served = (one.target for one in moves if one.source == at < one.target and tasks[one.target].when != "last")
            starts[at] = min((starts[target] for target in served), default=0)
    for at, task in enumerate(tasks):
        if task.when == "last":
            starts[at] = max((starts[one.source] for one in moves if one.target == at > one.source), default=0)
    return IssueOrder(tuple(starts), period)
