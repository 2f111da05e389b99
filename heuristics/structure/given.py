"""Reads a user's streams as a schedule, and makes the problem in which only their events are left to choose."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from streamplan.heuristics.structure.events import reduced_events, with_data_events
from streamplan.heuristics.structure.problem import EXCLUSIVE_POOL, Problem
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.models.errors import InvalidPlanError, listing, quote
from streamplan.models.plan import Plan
from streamplan.models.topology import find_cycle, invert, lowest_first_order


def schedule_of(problem: Problem, plan: Plan) -> Schedule:
    """The plan's streams and core limits, with the events that its data needs and those of its own that add to them.

    Raises `InvalidPlanError` if no choice of events could make the streams valid.
    """
    number = {name: op for op, name in enumerate(problem.names)}
    streams = [stream.ops for stream in plan.streams if stream.ops]
    stream = [-1] * problem.size
    for at, names in enumerate(streams):
        for name in names:
            if name not in number or stream[number[name]] >= 0:
                raise InvalidPlanError(f"the op {quote(name)} is listed twice, or is not in the graph")
            stream[number[name]] = at
    if missing := [name for name, op in number.items() if stream[op] < 0]:
        raise InvalidPlanError(f"no stream runs {listing(missing, most=5)}")
    mode = [_mode(problem, op, plan) for op in range(problem.size)]
    if problem.order == "fixed":
        return with_data_events(problem, range(problem.size), stream, mode)
    in_line = [(number[first], number[second]) for names in streams for first, second in pairwise(names)]
    order = order_with(problem, in_line)
    own = [(number[e.record], number[e.wait]) for e in plan.events if e.record in number and e.wait in number]
    try:
        order = order_with(problem, [*in_line, *own])
    except InvalidPlanError:
        own = []
    return Schedule(order, stream, mode, reduced_events(problem.before, order, stream, own))


def _mode(problem: Problem, op: int, plan: Plan) -> int:
    limit, modes = plan.core_limits.get(problem.names[op]), problem.modes[op]
    own = zip(problem.pools, modes[0].demand, strict=True)
    if limit is None or limit == {pool: units for pool, units in own if units and not pool.startswith(EXCLUSIVE_POOL)}:
        return 0
    for at, mode in enumerate(modes):
        if mode.core_limit == limit:
            return at
    raise InvalidPlanError(f"op {quote(problem.names[op])} has no mode {dict(limit)} that the request allows")


def order_with(problem: Problem, pairs: Iterable[tuple[int, int]]) -> list[int]:
    """An order that keeps the edges, the host's waits and these pairs. Raises `InvalidPlanError` on a cycle."""
    before = [list(earlier) for earlier in problem.before]
    for first, second in (*pairs, *problem.host_waits):
        before[second].append(first)
    order = lowest_first_order(before, invert(before))
    if len(order) < problem.size:
        cycle = listing([problem.names[op] for op in find_cycle(before, order)], " -> ")
        raise InvalidPlanError(f"the streams' order and the graph's edges deadlock at {cycle}")
    return order


def stream_pairs(schedule: Schedule) -> list[tuple[int, int]]:
    """Each op with the next on its stream."""
    by_stream = sorted(schedule.order, key=schedule.stream.__getitem__)
    return [
        (first, second) for first, second in pairwise(by_stream) if schedule.stream[first] == schedule.stream[second]
    ]


def pinned(problem: Problem, schedule: Schedule, extra: Sequence[tuple[int, int]] = ()) -> tuple[Problem, list[int]]:
    """The problem whose plans have the schedule's streams and modes, and order the `extra` pairs too.

    Streams become labels, and their order becomes edges. The ops are numbered anew: the list gives their old numbers.
    """
    pairs = [*stream_pairs(schedule), *extra]
    old = order_with(problem, pairs)
    label = {stream: at for at, stream in enumerate(sorted(set(schedule.stream)))}
    modes = [[modes[mode]] for modes, mode in zip(problem.modes, schedule.mode, strict=True)]
    return replace(problem, modes=modes, labels=[label[at] for at in schedule.stream]).with_edges(old, pairs), old
