"""The energetic bound of one problem: heads and tails that count crowding, and the work that must fit between them."""

from collections.abc import Sequence
from itertools import accumulate, chain

import numpy as np

from streamplan.heuristics.bounds.energetic.kernels.heads import Floats, Sweep, raise_heads, squeeze
from streamplan.heuristics.bounds.energetic.weights import weights_of
from streamplan.heuristics.bounds.plain import paths_with_events
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import Problem

MAX_OPS = 20_000
"""Ancestors take a bit for each pair of ops."""
STEPS_PER_WORK = 300_000


def crowded_ns(problem: Problem, streams: int, budget: Budget) -> int:
    """No plan on that many streams ends its last op earlier."""
    if not 0 < problem.size <= MAX_OPS:
        return 0
    weight, last = weights_of(problem, streams), problem.size - 1
    mirrored = [[last - op for op in later] for later in reversed(problem.after)]
    forward = _sweep(
        problem.before, problem.least_ns, weight, paths_with_events(problem, range(problem.size), problem.before)
    )
    backward = _sweep(
        mirrored,
        problem.least_ns[::-1],
        weight[::-1].copy(),
        paths_with_events(problem, range(last, -1, -1), problem.after)[::-1],
    )
    steps = sum(raise_heads(sweep, streams, problem.hand_over_ns) for sweep in (forward, backward))
    tail = backward.head[::-1].copy()
    distinct = np.unique(tail)
    thresholds = np.unique(np.concatenate([distinct[:32], distinct[:: max(1, len(distinct) // 48)]]))
    budget.spend(1 + problem.size / 150 + (steps + len(thresholds) * problem.size) / STEPS_PER_WORK)
    return max(int((forward.head + forward.least + tail).max()), squeeze(forward, tail, thresholds, streams))


def _sweep(before: Sequence[Sequence[int]], least: Sequence[int], weight: Floats, heads: Sequence[int]) -> Sweep:
    size = len(before)
    return Sweep(
        before_at=np.array([0, *accumulate(map(len, before))], np.int64),
        before=np.fromiter(chain.from_iterable(before), np.int64),
        least=np.array(least, np.int64),
        weight=weight,
        head=np.array(heads, np.int64),
        ancestors=np.zeros((size, size // 64 + 1), np.int64),
        by_head=np.zeros(size, np.int64),
        total=np.zeros(weight.shape[1]),
    )
