"""The constraints that make a model with events exact: the execution rules, and the capacity that is promised.

With them, every plan that has no implied event is a solution at its simulated makespan. Under `windows` every solution
is such a plan too. Under `strict` and `queue` a solution may have to be cut off.
"""

from collections.abc import Iterable
from itertools import islice, permutations
from typing import Protocol

from ortools.sat.python.cp_model import LinearExpr

from streamplan.heuristics.structure.schedule import Schedule
from streamplan.solvers.cpsat.backend.model import Literal
from streamplan.solvers.cpsat.backend.solver import Solution
from streamplan.solvers.cpsat.streams.variables import ScheduleVariables
from streamplan.solvers.shared.forbidden_sets import ForbiddenSet, small_forbidden_sets
from streamplan.solvers.shared.indexed import name_of

MAX_COMPETING_PAIRS = 3000
"""With more pairs of ops that may queue for each other, queueing is left to cuts alone."""


class ExactModel(Protocol):
    """What these constraints and the search need to know of a model's own encoding of the order."""

    v: ScheduleVariables

    def predecessors(self, op: int) -> Iterable[tuple[int, Literal]]:
        """Yield ops that end before `op` is released, each with its condition. The previous on its stream is one."""

    def may_overlap(self, one: int, other: int) -> bool:
        """Return False only if every plan orders the two."""

    def precedes(self, first: int, second: int) -> Literal:
        """Return a literal that is true only if the plan orders them so, and can be true whenever it does."""

    def decisions(self, schedule: Schedule) -> list[Literal]:
        """List literals that all hold for this schedule and for no other, but for the numbering of its streams."""

    def read(self, solution: Solution) -> Schedule: ...


def add_execution_rules(exact: ExactModel) -> None:
    """Add the families that every exact model ends with, once it has defined its events."""
    v = exact.v
    for op in v.model.within_budget(v.ops):
        add_release(exact, op)
        if may_gain_by_idling(v):
            forbid_idling(exact, op)
        add_ready_time(v, op)
    add_event_count(v)
    if v.problem.capacity == "queue":
        for op, competitors in v.model.within_budget(_competitors(exact).items()):
            add_queueing(v, op, competitors)
    elif v.problem.capacity == "strict":
        for forbidden_set in small_forbidden_sets(v.problem, exact.may_overlap):
            resolve_forbidden_set(exact, forbidden_set)
    v.model.check_budget()


def may_gain_by_idling(v: ScheduleVariables) -> bool:
    return bool(v.problem.pools or v.problem.hardware.scaled_slowdown or v.problem.numbered.exclusive)


def add_release(exact: ExactModel, op: int) -> None:
    """An op is released after its predecessors end, and one latency after each op that it waits for.

    It is not released before its launch.
    """
    released = exact.v.released[op]
    if exact.v.problem.launches:
        exact.v.model.add(released >= exact.v.launched(op))
    for time, holds in _arrivals(exact, op):
        exact.v.model.add(released >= time).only_enforce_if(holds)


def forbid_idling(exact: ExactModel, op: int) -> None:
    """An op is released at its launch, or exactly at one of those arrivals: only a wait can hold a stream back."""
    model, released = exact.v.model, exact.v.released[op]
    causes = [model.only_if(name_of("released_at_launch", op), released <= exact.v.launched(op))]
    for at, (time, holds) in enumerate(_arrivals(exact, op)):
        causes.append(model.only_if(name_of("released_by_arrival", op, at), released <= time, holds))
    model.add_clause(*causes)


def add_ready_time(v: ScheduleVariables, op: int) -> None:
    """A released op pays for each of its waits, and is then ready. It starts then, or later if it queues."""
    wait_cost = v.units(v.problem.hardware.event_wait_ns)
    v.model.add(v.ready[op] == v.released[op] + wait_cost * LinearExpr.sum(list(v.waits[op].values())))
    if v.may_queue(op):
        v.model.add(v.start[op] >= v.ready[op])


def add_event_count(v: ScheduleVariables) -> None:
    """There are at most `max_events` events. With the streams, their count also defines `tie_break`."""
    count = LinearExpr.sum(list(v.event.values()))
    if v.problem.hardware.max_events is not None:
        v.model.add(count <= v.problem.hardware.max_events)
    v.model.add(v.tie_break == v.stream_weight * v.stream_count + count)


def add_queueing(v: ScheduleVariables, op: int, competitors: list[int]) -> None:
    """Redundant, as cuts would do: an op starts late only if a pool is short when it is ready, and as another ends."""
    model, ready, running = v.model, v.ready[op], {op: v.model.true}
    for other in competitors:
        running[other] = model.only_if(
            name_of("runs_at_ready", other, op), v.start[other] <= ready, ready < v.freed(other)
        )

    def demand(pool: int) -> LinearExpr:
        terms = [
            mode.demand[pool]
            * model.all_of(name_of("holds_at_ready", other, at, pool, op), [runs, v.in_mode[other][at]])
            for other, runs in running.items()
            for at, mode in enumerate(v.problem.modes[other])
            if mode.demand[pool]
        ]
        return LinearExpr.sum(terms)

    on_time = model.only_if(name_of("on_time", op), v.start[op] <= ready)
    shortages = [
        model.only_if(name_of("is_short", op, pool), demand(pool) > v.problem.pool_sizes[pool])
        for pool in sorted(_pools_of(v, op))
    ]
    model.add_clause(on_time, *shortages)
    at_ends = [model.only_if(name_of("starts_at_end", op, at), v.start[op] == v.freed(at)) for at in competitors]
    model.add_clause(on_time, *at_ends)


def resolve_forbidden_set(exact: ExactModel, forbidden_set: ForbiddenSet) -> None:
    """These ops exceed a pool in these modes. So under `strict` one takes another mode, or two of them are ordered."""
    v = exact.v
    other_modes = [~v.in_mode[op][mode] for op, mode in forbidden_set if len(v.in_mode[op]) > 1]
    orders = [exact.precedes(one, other) for (one, _), (other, _) in permutations(forbidden_set, 2)]
    v.model.add_clause(*other_modes, *orders)


def exclude_schedule(exact: ExactModel, schedule: Schedule) -> None:
    """A no-good cut: some decision differs. It is valid once every numbering of the schedule has been timed."""
    exact.v.model.add_clause(*(~literal for literal in exact.decisions(schedule)))


def _arrivals(exact: ExactModel, op: int) -> list[tuple[LinearExpr, Literal]]:
    """List the times that may release an op, each with its condition."""
    v, latency = exact.v, exact.v.units(exact.v.problem.hardware.event_latency_ns)
    return [
        *((v.end[other] + 0, holds) for other, holds in exact.predecessors(op)),
        *((v.end[record] + latency, event) for record, event in v.waits[op].items()),
    ]


def _pools_of(v: ScheduleVariables, op: int) -> set[int]:
    return {pool for mode in v.problem.modes[op] for pool, units in enumerate(mode.demand) if units}


def _competitors(exact: ExactModel) -> dict[int, list[int]]:
    """Return, for each op that needs cores, the ops that may hold them when it is ready. Empty if they are too many."""
    pools = {op: own for op in exact.v.ops if (own := _pools_of(exact.v, op))}
    every_pair = ((a, b) for a, b in permutations(pools, 2) if pools[a] & pools[b] and exact.may_overlap(a, b))
    if len(pairs := list(islice(every_pair, MAX_COMPETING_PAIRS + 1))) > MAX_COMPETING_PAIRS:
        return {}
    competitors: dict[int, list[int]] = {op: [] for op in pools}
    for op, other in pairs:
        competitors[op].append(other)
    return competitors
