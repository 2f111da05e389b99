"""Plans one device whose memory cannot hold all activations at once.

The planners know nothing of activations, so their bounds hold, and the scoreboard refuses their plans that overflow.
They then plan a restricted problem, whose extra edges make every plan fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from streamplan.driver.execution.runner import Strategy
from streamplan.driver.methods import METHODS, is_users
from streamplan.driver.scoreboard import MEMORY_ADVICE, OVERSIZED_OP_ADVICE, Cell
from streamplan.driver.strategy import shares
from streamplan.driver.strategy.streams.search import StreamSearch
from streamplan.heuristics.bounds.memory import memory_bound_ns
from streamplan.heuristics.bounds.plain import StreamBounds
from streamplan.heuristics.budget import LARGE_OPS, Budget
from streamplan.heuristics.streams.memory_orders import order_within
from streamplan.heuristics.structure.activations import Activations
from streamplan.heuristics.structure.events import reduced_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule, one_stream
from streamplan.models.errors import quote
from streamplan.models.limits import MAX_WHOLE
from streamplan.models.values import show_bytes

Planning = Callable[[StreamSearch, Budget, Sequence[int]], Strategy]
"""Plans a search's problem at these caps."""


def within_memory(search: StreamSearch, budget: Budget, method: str, plan: Planning) -> Strategy:
    """Run `plan` on the open caps. If a plan that overflowed was the best, run it on a restricted problem too."""
    board, problem, most = search.board, search.problem, search.board.usable_streams()
    memory = _tight_memory(search, method)
    caps = sorted({min(cap, most) for cap in board.request.streams if not search.is_settled(cap)})
    if not caps:
        return
    if memory is None or not memory.order:
        yield from plan(search, budget if memory is None else budget.part(shares.NO_FITTING_ORDER), caps)
        return
    earliest_first = sorted(range(problem.size), key=problem.heads_ns.__getitem__)
    is_tight = memory.activations.peak_bytes(earliest_first) > memory.room_bytes or memory.order != range(problem.size)
    narrower = range(max(1, problem.label_count), min(most, 8) if is_tight else 0)  # They hold less at once.
    share = 1 if problem.order == "fixed" else shares.UNRESTRICTED_TIGHT if is_tight else shares.UNRESTRICTED
    yield from plan(search, budget.part(share), sorted({*caps, *narrower}))

    best, refused_ns = board.best(Cell(1, most)), board.fastest_overflow_ns
    if problem.order == "fixed" or refused_ns is None or search.is_settled(most):
        return
    if (best is None or best.value_ns > refused_ns) and (narrow := _best_restriction(memory, most, budget)):
        own = board.child(request=replace(board.request, devices=(1,)))  # Its bounds hold only for it.
        own.claim_bound(Cell(1, most), StreamBounds(narrow).within(most))
        restricted = StreamSearch(narrow, own, search.device, search.checks)
        yield from plan(restricted, budget.part(shares.RESTRICTED), caps)
        _drop_needless_events(restricted, problem, most, budget)


class _Memory(NamedTuple):
    activations: Activations
    room_bytes: int
    """What weights and state leave."""
    order: Sequence[int]
    """An order in which one stream fits. Empty if none was found."""


def _tight_memory(search: StreamSearch, method: str) -> _Memory | None:
    """Claim what the memory proves, and offer one stream in an order that fits. None if no more can be done."""
    board, problem, graph = search.board, search.problem, search.board.graph
    memory_bytes, widest = board.given_hardware.memory_on(search.device), Cell(1, board.usable_streams())
    if memory_bytes is None or board.request.ignore_activations:
        return None
    room_bytes = memory_bytes - graph.resident_bytes
    if room_bytes < 0 or not room_bytes < graph.edge_bytes < MAX_WHOLE // 4:
        return None
    activations = Activations(problem, graph)
    order, fits, blocked = order_within(activations, room_bytes)
    if blocked is not None and not board.request.fuse:  # A merge does away with the payloads inside it.
        board.claim_impossible(widest, _no_order(activations, blocked, memory_bytes, room_bytes))
    board.claim_bound(widest, memory_bound_ns(activations, room_bytes))
    if is_users(method) or (method in METHODS and METHODS[method].queues):
        return None
    if not fits:
        return _Memory(activations, room_bytes, ())
    if problem.order == "free" and problem.label_count <= 1 and order != one_stream(problem).order:
        search.offer(Schedule(order, [0] * problem.size, problem.fastest, ()), "single", 1)
    return _Memory(activations, room_bytes, order)


def _best_restriction(memory: _Memory, cap: int, budget: Budget) -> Problem | None:
    """Of the restrictions that a few list schedules give, the one that `greedy` does best on."""
    from streamplan.heuristics.streams.greedy import greedy_solution
    from streamplan.heuristics.streams.memory_edges import with_memory_edges

    size = memory.activations.problem.size
    scored: list[tuple[tuple[int, ...], Problem]] = []
    for streams, depth_first in product(
        [cap, *range(min(cap - 1, 4) if size <= LARGE_OPS else 0, 1, -1)], (True, False)
    ):
        if scored and budget.is_timed and budget.exhausted:
            break
        if problem := with_memory_edges(*memory, streams, depth_first):
            scored.append((greedy_solution(problem, cap, Budget(work=0, parent=budget)).score, problem))
    return min(scored, key=lambda entry: entry[0])[1] if scored else None


def _drop_needless_events(search: StreamSearch, given: Problem, cap: int, budget: Budget) -> None:
    """Drop each ordering event that the simulated plan does not need. Together they hold for any durations."""
    problem = search.problem
    number = {name: op for op, name in enumerate(problem.names)}
    needs = dict(zip(given.names, given.before, strict=True))
    before = [[number[given.names[other]] for other in needs[name]] for name in problem.names]
    first = search.best_within(cap)
    for event in first.schedule.events if first else ():
        best = search.best_within(cap)
        if best and event[0] not in before[event[1]] and event in best.schedule.events and not budget.exhausted:
            budget.spend(problem.size / 30)
            schedule = best.schedule
            events = reduced_events(before, schedule.order, schedule.stream, set(schedule.events) - {event})
            search.offer(replace(schedule, events=events), best.entry.method, schedule.stream_count)


def _no_order(activations: Activations, op: int, memory_bytes: int, room_bytes: int) -> str:
    name, own_bytes = quote(activations.problem.names[op]), activations.own_bytes[op]
    room = f"weights and state leave {show_bytes(room_bytes)} of the device's {show_bytes(memory_bytes)}"
    if own_bytes > room_bytes:
        advice = MEMORY_ADVICE if own_bytes <= memory_bytes else OVERSIZED_OP_ADVICE
        return f"op {name} reads and writes {show_bytes(own_bytes)}, and {room}; {advice}"
    return f"{room}, and no order of the ops keeps the activations within that past op {name}; {MEMORY_ADVICE}"
