"""Places the events for given streams without a solver, on graphs of any size.

With the streams pinned, all that the decoder and the search can change is who gets cores first, and so who waits for
whom. If that takes more than `max_events`, events are joined until they fit.
"""

from collections import defaultdict
from itertools import pairwise

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams import search
from streamplan.heuristics.streams.greedy import greedy_solution
from streamplan.heuristics.streams.timing import times_of
from streamplan.heuristics.structure.given import order_with, pinned, stream_pairs
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule
from streamplan.models.errors import InvalidPlanError

Pair = tuple[int, int]


def place_events(problem: Problem, schedule: Schedule, budget: Budget) -> Proposal:
    most = problem.hardware.max_events
    extra: list[Pair] = []
    placed = _decoded(problem, schedule, extra, budget.portion(budget.left / 8), improve=False)
    while most is not None and len(placed.events) > most:
        joined = _joins(problem, placed, extra, max(1, (len(placed.events) - most) // 3))
        if not joined or budget.cancelled or (budget.exhausted and budget.work is None):
            break
        extra += joined
        placed = _decoded(problem, schedule, extra, budget.portion(0), improve=False)
    if not (problem.pools or problem.constraints) or budget.exhausted:
        return Proposal(placed)
    searched = _decoded(problem, schedule, extra, budget, improve=True)
    return Proposal(min(placed, searched, key=lambda one: _rank(problem, one)))


def _rank(problem: Problem, schedule: Schedule) -> tuple[bool, int, int]:
    times, events, most = times_of(problem, schedule), len(schedule.events), problem.hardware.max_events
    assert times is not None
    return most is not None and events > most, times.makespan_ns, events


def _decoded(problem: Problem, schedule: Schedule, extra: list[Pair], budget: Budget, improve: bool) -> Schedule:
    narrow, old = pinned(problem, schedule, extra)
    cap = narrow.label_count
    found = (
        search.plan(narrow, cap, None, budget).schedule if improve else greedy_solution(narrow, cap, budget).schedule()
    )
    assert found is not None
    events = [(old[record], old[wait]) for record, wait in found.events]
    return Schedule([old[op] for op in found.order], schedule.stream, schedule.mode, events)


def _joins(problem: Problem, schedule: Schedule, extra: list[Pair], wanted: int) -> list[Pair]:
    """Up to `wanted` new orderings, each of which makes one event do the work of two, at the least delay.

    Of two events in a row between the same streams, the first waiter can wait for the second record.
    """
    times = times_of(problem, schedule)
    assert times is not None
    start, stream = times.start_ns, schedule.stream
    between: dict[Pair, list[Pair]] = defaultdict(list)
    position = {op: at for at, op in enumerate(schedule.order)}
    for record, wait in sorted(schedule.events, key=lambda event: position[event[1]]):
        between[stream[record], stream[wait]].append((record, wait))
    options = [(second[0], first[1]) for events in between.values() for first, second in pairwise(events)]
    options.sort(
        key=lambda pair: start[pair[0]] + problem.modes[pair[0]][schedule.mode[pair[0]]].duration_ns - start[pair[1]]
    )
    known = [*stream_pairs(schedule), *extra]
    chosen: list[Pair] = []
    while options and not chosen:
        batch, options = options[:wanted], options[wanted:]
        while batch and not _is_acyclic(problem, [*known, *batch]):
            options = batch[max(1, len(batch) // 2) :] + options
            batch = batch[: len(batch) // 2]
        chosen = [pair for pair in batch if pair not in extra]
    return chosen


def _is_acyclic(problem: Problem, pairs: list[Pair]) -> bool:
    try:
        order_with(problem, pairs)
    except InvalidPlanError:
        return False
    return True
