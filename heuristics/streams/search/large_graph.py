"""Searches a graph so large that the time limit allows only tens of decodings.

Packing wins the most for each decoding, and cutting the graph into pieces would take much of the time.
"""

from collections.abc import Sequence

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.greedy import try_priority_rules
from streamplan.heuristics.streams.priority_rules import PriorityRule, priority_rules
from streamplan.heuristics.streams.search.annealing import Annealing
from streamplan.heuristics.streams.search.packing import Packer
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule

GREEDY_SHARE = 0.6
MAX_NARROWED = 2
TIGHT_EVENTS = 0.8
"""A start with this share of `max_events` is searched with dear waits, or most new orders would need too many."""
PACKING_STEP = 12
"""The length of one step of packing, in decodings."""
PACKING_ROUND, ANNEALING_PASS = 3, 6
"""The decodings that each takes, however little budget is left."""


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    """Pack and then anneal the `start`, or else the best of greedy's priority rules.

    It needs free order and a time limit.
    """
    surcharge_ns = 0
    if start is None:
        priority_rules(problem)
        solution = StreamSolution(problem, cap, budget.portion(budget.left * GREEDY_SHARE))
        tried = try_priority_rules(solution)
        solution = _on_fewer_streams(solution, tried, budget.portion(budget.left / 2))
    else:
        solution = StreamSolution(problem, cap, budget)
        surcharge_ns = problem.typical_ns * (len(start.events) > TIGHT_EVENTS * solution.tables.max_events)
        solution.adopt(start, surcharge_ns=surcharge_ns)
    if budget.exhausted:
        return Proposal(solution.schedule())
    began = Budget.now()
    solution.decode()
    decoding_ms = (Budget.now() - began) * 1000
    packer = None
    while (spare_ms := budget.left - PACKING_ROUND * decoding_ms) > 0:
        packer = packer or Packer(solution, budget.seed, surcharge_ns)
        excess, makespan_ns = solution.score[:2]
        packer.run(budget.portion(min(spare_ms, PACKING_STEP * decoding_ms)))
        if solution.score[:2] >= (excess, makespan_ns * 0.999):
            break
    if (spare_ms := budget.left - ANNEALING_PASS * decoding_ms) > 0:
        solution.budget = budget.portion(spare_ms)
        Annealing(solution).run()
    return Proposal(solution.schedule())


def _on_fewer_streams(
    best: StreamSolution, tried: Sequence[tuple[tuple[int, ...], PriorityRule]], budget: Budget
) -> StreamSolution:
    """Retry the quickest rules that need too many events on ever fewer streams, until they fit.

    That often beats the rules that fit at once.
    """
    problem, widest = best.problem, best.streams
    for (excess, makespan_ns, *_), rule in sorted(tried, key=lambda entry: entry[0][1])[:MAX_NARROWED]:
        streams = widest
        while excess and (0, makespan_ns) < best.score[:2] and streams > max(1, problem.label_count):
            if budget.exhausted:
                return best
            solution = StreamSolution(problem, streams * 3 // 4, budget)
            solution.set(*rule)
            streams, (excess, makespan_ns) = solution.streams, solution.score[:2]
            best = min(best, solution, key=lambda one: one.score)
    return best
