"""The method `lns`: a large-neighbourhood search in which CP-SAT replans time windows of the best schedule."""

from contextlib import suppress

import numpy as np

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.greedy import greedy_solution
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule
from streamplan.models.errors import MethodUnavailableError
from streamplan.solvers.cpsat.backend.model import TooLargeError
from streamplan.solvers.cpsat.backend.solver import minimise
from streamplan.solvers.cpsat.streams.relaxation import build_relaxation
from streamplan.solvers.cpsat.streams.solutions import read_schedule
from streamplan.solvers.cpsat.streams.variables import ScheduleVariables
from streamplan.solvers.shared.order import stream_arcs

WINDOW_WORK = 150


def plan_windows(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    """Replan random windows. They grow while the solver proves them optimal, and shrink when it does not."""
    if problem.order != "free":
        raise MethodUnavailableError("lns changes the order of ops; under --order fixed use --method search")
    if start is None:
        decoded = greedy_solution(problem, cap, budget.portion(budget.left / 10))
    else:
        decoded = StreamSolution(problem, cap, budget)
        decoded.adopt(start)
    decoded.budget, rng, width = budget, np.random.default_rng(budget.seed), 16.0
    best_score, best = decoded.score, decoded.genes()
    for _ in range(20 * problem.size):
        if budget.exhausted or best_score[:2] <= (0, budget.target_ns):
            break
        decoded.set(*best)
        decoded.tidy()
        size = min(problem.size, round(width))
        share = budget.portion(WINDOW_WORK)
        share.seed, solved = int(rng.integers(2**31)), False
        with suppress(TooLargeError):
            solved = _replan_window(decoded, int(rng.integers(problem.size - size + 1)), size, share)
        budget.refund(share)
        if decoded.score[:2] <= best_score[:2]:
            best_score, best = decoded.score, decoded.genes()
        if solved and size == problem.size:
            break
        width = min(problem.size, width * 1.15) if solved else max(6.0, width / 1.15)
    decoded.set(*best)
    return Proposal(decoded.schedule())


def _replan_window(decoded: StreamSolution, begin: int, size: int, budget: Budget) -> bool:
    """Make the window as short as can be, and decode the graph with it. Return whether the solver proved it optimal."""
    problem, order = decoded.problem, decoded.schedule().order
    start_ns, end_ns = decoded.state.start.tolist(), decoded.state.finish.tolist()
    ops = sorted(order[begin : begin + size])
    opens_ns, closes_ns = min(start_ns[op] for op in ops), max(end_ns[op] for op in ops)
    overhead_ns = problem.hardware.stream_overhead_ns * (decoded.streams - 1)
    v = build_relaxation(problem.restricted_to(ops), decoded.streams, closes_ns - opens_ns + overhead_ns, budget)
    v.model.add(v.stream_count == v.cap)  # The rest of the graph pays for these streams anyway.
    for at, op in enumerate(ops):
        release_ns = max((end_ns[other] for other in problem.before[op] if other not in ops), default=0)
        needed_ns = min((start_ns[other] for other in problem.after[op] if other not in ops), default=closes_ns)
        _add_head_and_tail(v, at, max(0, release_ns - opens_ns), max(0, closes_ns - needed_ns))
    v.model.set_hint((v.start[at], v.units(start_ns[op] - opens_ns)) for at, op in enumerate(ops))
    found: list[Schedule] = []
    result = minimise(v.model, budget, lambda solution: found.append(read_schedule(v, solution)))
    if found:
        _splice(decoded, begin, ops, found[-1])
    return result.optimal


def _add_head_and_tail(v: ScheduleVariables, op: int, head_ns: int, tail_ns: int) -> None:
    """An op keeps its distance from the ops before the window that it needs, and from those after it that need it."""
    overhead = v.units(v.problem.hardware.stream_overhead_ns * (v.cap - 1))
    v.model.add(v.start[op] >= v.units(head_ns))
    v.model.add(v.makespan >= v.end[op] + v.units(tail_ns) + overhead - v.units(v.problem.spared_gap_ns))


def _splice(decoded: StreamSolution, begin: int, ops: list[int], window: Schedule) -> None:
    """Give these ops of the decoded schedule the window's order and modes and, unless events are free, its streams."""
    order, modes, previous_on_stream, price_ns, _ = decoded.genes()
    order[begin : begin + len(ops)] = [ops[at] for at in window.order]
    modes[ops], previous_on_stream[ops] = window.mode, -1
    for first, second in stream_arcs(window):
        previous_on_stream[ops[second]] = ops[first]
    if not decoded.problem.hand_over_ns:
        previous_on_stream[:] = -1
    decoded.set(order, modes, previous_on_stream, price_ns)
