"""The search for a time limit that holds only tens of decodings of the graph.

Packing wins the most for each decoding, and cutting the graph into pieces would take much of the time.
"""

import time
from collections.abc import Sequence

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.draft import Draft
from streamplan.heuristics.streams.greedy import try_recipes
from streamplan.heuristics.streams.recipes import Recipe, recipes_of
from streamplan.heuristics.streams.search.annealing import anneal_draft
from streamplan.heuristics.streams.search.packing import Packer
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule

RECIPES_SHARE = 0.6
MAX_NARROWED = 2
PACKING_STEP = 12
"""In decodings."""
PACKING_ROUND, ANNEALING_PASS = 3, 6
"""The decodings that each takes, however little budget is left."""


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    """Under free order and a time limit. With no `start`, it begins with the greedy recipes."""
    if start is None:
        recipes_of(problem)
        draft = Draft(problem, cap, budget.portion(budget.left * RECIPES_SHARE))
        tried = try_recipes(draft)
        draft = _on_fewer_streams(draft, tried, budget.portion(budget.left / 2))
    else:
        draft = Draft(problem, cap, budget)
        draft.adopt(start)
    if budget.exhausted:
        return Proposal(draft.schedule())
    began = time.monotonic()
    draft.decode()
    decoding_ms = (time.monotonic() - began) * 1000
    packer = None
    while (spare_ms := budget.left - PACKING_ROUND * decoding_ms) > 0:
        packer = packer or Packer(draft, budget.seed)
        excess, makespan_ns = draft.score[:2]
        packer.run(budget.portion(min(spare_ms, PACKING_STEP * decoding_ms)))
        if draft.score[:2] >= (excess, makespan_ns * 0.999):
            break
    if (spare_ms := budget.left - ANNEALING_PASS * decoding_ms) > 0:
        draft.budget = budget.portion(spare_ms)
        anneal_draft(draft)
    return Proposal(draft.schedule())


def _on_fewer_streams(best: Draft, tried: Sequence[tuple[tuple[int, ...], Recipe]], budget: Budget) -> Draft:
    """Narrow the quickest recipes that need too many events until they fit. That often beats those that fit at once."""
    problem, widest = best.problem, best.streams
    for (excess, makespan_ns, *_), recipe in sorted(tried, key=lambda entry: entry[0][1])[:MAX_NARROWED]:
        streams = widest
        while excess and (0, makespan_ns) < best.score[:2] and streams > max(1, problem.label_count):
            if budget.exhausted:
                return best
            draft = Draft(problem, streams * 3 // 4, budget)
            draft.set(*recipe)
            streams, (excess, makespan_ns) = draft.streams, draft.score[:2]
            best = min(best, draft, key=lambda one: one.score)
    return best
