"""Finds the best periodic schedule of one pipeline, by first fit and then CP-SAT modulo scheduling."""

import math
from dataclasses import dataclass, field
from fractions import Fraction

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.periodic.bounds import Load, LoopBounds
from streamplan.heuristics.periodic.first_fit import shortest_first_fit
from streamplan.heuristics.periodic.loop import Loop
from streamplan.heuristics.periodic.timing import PeriodicTiming
from streamplan.heuristics.periodic.unrolling import UnrolledLoop
from streamplan.models.errors import InputError, listing, quote
from streamplan.models.fit import require_fit
from streamplan.models.graph import Graph
from streamplan.models.pipeline import FREE_EVENTS, Pipeline
from streamplan.models.plan import Plan
from streamplan.models.result import Status
from streamplan.pipelines.answer import MAX_WRITTEN_OPS, scored, status_of

MAX_TRIES = 12


@dataclass(frozen=True, slots=True)
class Periodic:
    """A plan that repeats, with its exact figures under the execution rules."""

    pipeline: Pipeline = field(repr=False)
    period_ns: Fraction
    """From one item to the next, in the long run."""
    period_bound_ns: Fraction
    cycle_bound_ns: Fraction
    makespan_ns: int
    """Of all iterations."""
    makespan_bound_ns: int
    first_latency_ns: int
    loads: tuple[Load, ...]
    bottleneck: str
    simulated_items: int
    """The simulator ran so many. The rest follow from the recurrence of that run."""
    _timing: PeriodicTiming = field(repr=False, compare=False)

    @property
    def status(self) -> Status:
        """Whether the makespan of all iterations is proved optimal."""
        return status_of(self.makespan_ns, self.makespan_bound_ns)

    @property
    def worst_latency_ns(self) -> int:
        return self._timing.worst_latency[0]

    @property
    def worst_latency_is_exact(self) -> bool:
        """Whether no item can take longer. Without arrivals, a backlog may build for too long to follow."""
        return self._timing.worst_latency[1]

    @property
    def is_settled(self) -> bool:
        """Whether more search could not better it."""
        return not self._timing.loop.conflict_sets or (
            self.period_ns == self.period_bound_ns and self.status == "optimal"
        )

    @property
    def issue_order(self) -> tuple[dict[str, int], int]:
        """Each stage's start for the first item, and the time to the next round. They give an order, in no unit."""
        loop, timetable = self._timing.loop, self._timing.timetable
        starts = zip(loop.nodes, timetable.starts, strict=True)
        return {node.stage.name: start for node, start in starts if not node.offset}, timetable.period

    def unrolled(self, items: int | None = None) -> tuple[Graph, Plan]:
        """Unroll all iterations, or as many as make `MAX_WRITTEN_OPS` ops; fewer if `max_events` demands it."""
        loop = self._timing.loop
        items = items or min(self.pipeline.iterations, MAX_WRITTEN_OPS // len(self.pipeline.stages))
        while True:
            unrolling = UnrolledLoop(loop, items)
            plan, most = unrolling.plan(self._timing.timetable), loop.hardware.max_events
            if most is None or len(plan.events) <= most:
                break
            if items == 1:
                raise InputError(
                    f"one item needs {len(plan.events)} events, and max_events is {most}; let stages share a unit"
                )
            items = max(1, items * most // len(plan.events))
        return unrolling.graph, scored(unrolling.graph, plan, LoopBounds(loop).makespan_ns(items), "windows")


def plan_pipeline(pipeline: Pipeline, budget: Budget) -> Periodic:
    """Minimise the period, and then the makespan. Whether the buffers fit is for the caller to ask."""
    loop = Loop(pipeline, pipeline.hardware or FREE_EVENTS)
    require_fit(UnrolledLoop(loop, 1).graph, loop.hardware)
    if (streams := len({node.stream for node in loop.nodes})) > (most := loop.hardware.max_streams or streams):
        raise InputError(
            f"the units, their workers and any arrivals need {streams} streams, and max_streams is {most}; "
            "let stages share a unit, or give fewer workers"
        )
    bounds = LoopBounds(loop)
    best = _searched(loop, bounds, budget)
    return Periodic(
        pipeline,
        best.period_ns,
        bounds.period_ns,
        bounds.cycle_ns,
        best.makespan_ns,
        bounds.makespan_ns(pipeline.iterations),
        best.first_latency_ns,
        tuple(bounds.loads),
        _bottleneck(loop, bounds, best),
        best.simulated_items,
        best,
    )


def _searched(loop: Loop, bounds: LoopBounds, budget: Budget) -> PeriodicTiming:
    """Search for the shortest period, from a first fit.

    The bound is usually reached, so the solver tries it first, and then bisects.
    """
    best = PeriodicTiming(loop, loop.one_at_a_time())
    if not loop.conflict_sets:
        return best
    with budget.paused():
        from streamplan.solvers.cpsat.periodic.modulo import timetable_for

    low = wanted = bounds.period_ns * loop.items
    if quick := shortest_first_fit(loop, math.ceil(low), math.ceil(best.period_ns * loop.items), budget):
        best = min(best, PeriodicTiming(loop, quick), key=_merit)
    high = best.period_ns * loop.items
    for _ in range(0 if budget.exhausted else MAX_TRIES):
        if timetable := timetable_for(loop, wanted, budget, budget.left / 4):
            best = min(best, PeriodicTiming(loop, timetable), key=_merit)
            high = min(wanted, best.period_ns * loop.items)
        else:
            low = wanted
        if (wanted := Fraction((low + high) // 2)) <= low or budget.exhausted:
            break
    return best


def _merit(timing: PeriodicTiming) -> tuple[Fraction, int]:
    return timing.period_ns, timing.makespan_ns


def _bottleneck(loop: Loop, bounds: LoopBounds, best: PeriodicTiming) -> str:
    stages = list(dict.fromkeys(loop.nodes[node].stage for node in best.cycle.nodes))
    if loop.clock and best.period_ns == loop.duration_ns(len(loop.nodes) - 1):
        return "the arrivals"
    if (load := max(bounds.loads, key=lambda load: load.busy_ns)).busy_ns == best.period_ns:
        return f"{'pool' if load.is_pool else 'unit'} {quote(load.name)}"
    if len(units := {stage.unit_name for stage in stages}) == 1:
        return f"unit {quote(units.pop())}, with its waits"
    return f"the cycle {listing([stage.name for stage in (*stages, stages[0])], ' -> ')}"
