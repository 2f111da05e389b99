"""`ge-main-stream`: GE's `MainStream:N`, which keeps the serial stretches on stream 0.

Source: hicann/ge, compiler/graph/build/dag/dag_stream_merger.cc.
"""

from streamplan.heuristics.baselines.ge_merge import CONFLICT_COST, CUT_COST, LIGHTEST, OPENING_COST, StreamMerger
from streamplan.heuristics.baselines.ge_units import Unit
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule

CANDIDATES = 6
SOLO_BONUS = 4


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    return Proposal(StreamMerger(problem, cap, [1] * problem.size).run(_choose, lambda unit: (len(unit.ops),)))


def _choose(merger: StreamMerger, unit: Unit) -> int:
    if unit.solo[0]:
        return 0
    shared, conflicts = merger.shared_edges(unit), merger.conflicts(unit)
    neighbours = sorted(shared, key=lambda stream: (-shared[stream], stream))
    calmest = sorted(range(merger.opened), key=conflicts.__getitem__)[:LIGHTEST]
    edges = shared.total()

    def score(stream: int) -> tuple[int, ...]:
        is_new, cut, conflict = stream == merger.opened, edges - shared[stream], conflicts[stream]
        bonus = SOLO_BONUS * sum(unit.solo) if stream == 0 else 0
        return CUT_COST * cut + CONFLICT_COST * conflict + OPENING_COST * is_new - bonus, cut, conflict, is_new, -bonus

    return min(merger.shortlist([0, *neighbours, *calmest], CANDIDATES), key=score)
