"""The energetic bound: heads and tails that count resources, and the work that must fit between them."""

from collections.abc import Sequence

import numpy as np

from streamplan.heuristics.bounds.energetic.kernels.heads import HeadState, raise_heads, squeeze
from streamplan.heuristics.bounds.energetic.weights import weights_of
from streamplan.heuristics.bounds.plain import paths_with_events
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import Floats, flattened
from streamplan.heuristics.structure.problem import Problem

MAX_OPS = 20_000
"""The sets of ancestors take a bit for each pair of ops."""
STEPS_PER_WORK = 300_000


def energetic_bound_ns(problem: Problem, streams: int, budget: Budget, fitted: Sequence[Floats] = ()) -> int:
    """A lower bound on the last op's end in any plan on that many streams. `fitted` are more columns of weights."""
    if not 0 < problem.size <= MAX_OPS:
        return 0
    weight, last = np.column_stack([weights_of(problem, streams), *fitted]), problem.size - 1
    mirrored = [[last - op for op in later] for later in reversed(problem.after)]
    heads = paths_with_events(problem, range(problem.size), problem.before, problem.launches)
    tails = paths_with_events(problem, range(last, -1, -1), problem.after)
    forward = _head_state(problem.before, problem.least_ns, weight, heads, problem.gap_ns)
    backward = _head_state(mirrored, problem.least_ns[::-1], weight[::-1].copy(), tails[::-1], problem.gap_ns)
    steps = sum(raise_heads(state, streams, problem.hand_over_ns) for state in (forward, backward))
    tail = backward.head[::-1].copy()
    distinct = np.unique(tail)
    thresholds = np.unique(np.concatenate([distinct[:32], distinct[:: max(1, len(distinct) // 48)]]))
    budget.spend(1 + problem.size / 150 + (steps + len(thresholds) * problem.size) / STEPS_PER_WORK)
    return max(int((forward.head + forward.least + tail).max()), squeeze(forward, tail, thresholds, streams))


def _head_state(
    before: Sequence[Sequence[int]], least: Sequence[int], weight: Floats, heads: Sequence[int], gap_ns: int
) -> HeadState:
    size = len(before)
    return HeadState(
        *flattened(before),
        least=np.array(least, np.int64),
        weight=weight,
        gap=gap_ns,
        head=np.array(heads, np.int64),
        ancestors=np.zeros((size, size // 64 + 1), np.int64),
        by_head=np.zeros(size, np.int64),
        total=np.zeros(weight.shape[1]),
    )
