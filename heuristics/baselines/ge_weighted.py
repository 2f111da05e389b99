"""`ge-weighted`: GE's `WeightedLoadBalance:N`, which evens out profiled time. It does not look at capacity.

Source: hicann/ge, compiler/graph/build/dag/dag_weighted_stream_merger.cc. GE also simulates its three best candidates,
but one op at a time, so that they tie and the score decides. That step is left out.
"""

from streamplan.heuristics.baselines.ge_merge import CONFLICT_COST, CUT_COST, OPENING_COST, StreamMerger
from streamplan.heuristics.baselines.ge_units import Unit
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule

CANDIDATES = 8
LOAD_COST = 2
US = 1000
"""GE scores in microseconds, and a conflict is a product of two. Scores here are GE's times `US` squared."""
_NO_CORES = ("hbm", "hccl", "aicpu")
"""GE counts only cube and vector cores."""


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    durations = [modes[0].duration_ns for modes in problem.modes]
    counted = [at for at, pool in enumerate(problem.pools) if pool not in _NO_CORES]
    cores = [[modes[0].demand[at] for at in counted] for modes in problem.modes]

    def size(unit: Unit) -> tuple[int, ...]:
        work = sum(durations[op] * sum(cores[op]) for op in unit.ops)
        return sum(durations[op] for op in unit.ops), work, max(max(cores[op], default=0) for op in unit.ops)

    return Proposal(StreamMerger(problem, cap, durations).run(_choose, size))


def _choose(merger: StreamMerger, unit: Unit) -> int:
    shared, loads, total = merger.shared_edges(unit), merger.window_loads(unit), merger.total
    conflicts, edges, added_ns = merger.conflicts(unit), shared.total(), sum(merger.weight[op] for op in unit.ops)

    def score(stream: int) -> tuple[int, ...]:
        cut, conflict, load_ns = edges - shared[stream], conflicts[stream], total[stream] + added_ns
        counted = CUT_COST * cut + OPENING_COST * (stream == merger.opened)
        return counted * US * US + CONFLICT_COST * conflict + LOAD_COST * load_ns * US, conflict, cut, load_ns, stream

    return min(merger.balancing_shortlist(shared, loads, CANDIDATES), key=score)
