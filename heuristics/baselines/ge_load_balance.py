"""`ge-load-balance`: GE's `LoadBalance:N`, which evens out the number of ops in a window of levels.

Source: hicann/ge, compiler/graph/build/dag/dag_stream_merger.cc.
"""

from streamplan.heuristics.baselines.ge_merge import CONFLICT_COST, CUT_COST, OPENING_COST, StreamMerger
from streamplan.heuristics.baselines.ge_units import Unit
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule

CANDIDATES = 6


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    return Proposal(StreamMerger(problem, cap, [1] * problem.size).run(_choose, lambda unit: (len(unit.ops),)))


def _choose(merger: StreamMerger, unit: Unit) -> int:
    shared, loads, total = merger.shared_edges(unit), merger.window_loads(unit), merger.total
    added, edges, highest = len(merger.in_window(unit)), shared.total(), max(loads)
    load_sum, square_sum = sum(loads) + added, sum([load * load for load in loads])

    def score(stream: int) -> tuple[float, ...]:
        is_new, cut, load = stream == merger.opened, edges - shared[stream], loads[stream] + added
        count, squares = merger.opened + is_new, square_sum - loads[stream] ** 2 + load**2
        balance = max(highest, load) + (count * squares - load_sum**2) / count**2
        ops = total[stream] + len(unit.ops)
        return CUT_COST * cut + CONFLICT_COST * balance + ops + OPENING_COST * is_new, cut, balance, ops, stream

    return min(merger.balancing_shortlist(shared, loads, CANDIDATES), key=score)
