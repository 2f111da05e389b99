"""`ge-load-balance`: GE's `LoadBalance:N`, which evens out the number of ops in a window of levels.

Source: hicann/ge, compiler/graph/build/dag/dag_stream_merger.cc.
"""

from streamplan.heuristics.baselines.ge_merge import CROWDING_COST, CUT_COST, LIGHTEST, OPENING_COST, Merge
from streamplan.heuristics.baselines.ge_units import Unit
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule

CANDIDATES = 6


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    return Proposal(Merge(problem, cap, [1] * problem.size).run(_choose, lambda unit: (len(unit.ops),)))


def _choose(merge: Merge, unit: Unit) -> int:
    shared, loads, total = merge.shared_edges(unit), merge.window_loads(unit), merge.total
    neighbours = sorted(shared, key=lambda stream: (-shared[stream], total[stream], stream))
    lightest = sorted(range(merge.opened), key=lambda stream: (loads[stream], total[stream]))[:LIGHTEST]
    added, edges, highest = len(merge.in_window(unit)), shared.total(), max(loads)
    load_sum, square_sum = sum(loads) + added, sum([load * load for load in loads])

    def score(stream: int) -> tuple[float, ...]:
        is_new, cut, load = stream == merge.opened, edges - shared[stream], loads[stream] + added
        count, squares = merge.opened + is_new, square_sum - loads[stream] ** 2 + load**2
        balance = max(highest, load) + (count * squares - load_sum**2) / count**2
        ops = total[stream] + len(unit.ops)
        return CUT_COST * cut + CROWDING_COST * balance + ops + OPENING_COST * is_new, cut, balance, ops, stream

    return min(merge.shortlist(neighbours + lightest, CANDIDATES), key=score)
