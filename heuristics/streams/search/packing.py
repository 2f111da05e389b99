"""Forward-backward improvement: finds which work must go early because of what is crowded later.

A schedule is packed against its end by decoding the reversed graph, latest finish first, and then against its start
again in the order that this gives. Paths alone do not know that a pool will be short; the packed order does. Between
rounds the order is shaken, and a stretch of ops gets other core limits.
"""

import math
from dataclasses import replace

import numpy as np

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import AUTO, Ints
from streamplan.heuristics.streams.draft import Draft
from streamplan.heuristics.streams.recipes import path_genes
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import Problem

PLAIN_ROUNDS = 8
"""The first rounds only pack, and go on from each result, better or not."""
LONGEST_STRETCH = 40
TEMPERATURE = 1.0
"""As a share of the median duration."""


@per_problem
def _reversed(problem: Problem) -> Problem:
    last = problem.size - 1
    before = [[last - op for op in reversed(later)] for later in reversed(problem.after)]
    return replace(
        problem, names=problem.names[::-1], before=before, modes=problem.modes[::-1], labels=problem.labels[::-1]
    )


class Packer:
    """Walks on a draft of its own, and copies each new best to the one that it was given."""

    def __init__(self, draft: Draft, seed: int) -> None:
        problem = draft.problem
        self.best, self.rng, self.rounds = draft, np.random.default_rng(seed), 0
        self.forward, self.backward = (Draft(one, draft.streams, draft.budget) for one in (problem, _reversed(problem)))
        paths = path_genes(problem)
        back = np.full(problem.size, AUTO)
        back[problem.size - 1 - paths[paths >= 0]] = problem.size - 1 - np.flatnonzero(paths >= 0)
        self.leads: list[tuple[Ints | int, Ints | int]] = [
            (AUTO, AUTO),
            *([(paths, back)] if problem.hand_over_ns else []),
        ]
        self.least_ns, self.mode_count = np.array(problem.least_ns), np.diff(draft.tables.mode_at)
        self.rule = int((draft.genome.lead >= 0).mean() > 0.5) % len(self.leads), problem.hand_over_ns // 2
        """(which leads, the price of a wait)"""
        self._stand_at(draft)

    def run(self, budget: Budget) -> None:
        self.best.budget = self.forward.budget = self.backward.budget = budget
        problem, rng = self.best.problem, self.rng
        best_score, best_genes = self.best.score, None
        while not budget.exhausted and best_score[:2] > (0, budget.target_ns):
            self.rounds += 1
            is_plain, rule = self.rounds <= PLAIN_ROUNDS, self.rule
            if rng.random() < 0.3:
                rule = int(rng.integers(len(self.leads))), problem.hand_over_ns * int(rng.choice([0, 1, 2, 4])) // 4
            score = self._pack(self.mode if is_plain else self._other_modes(), *rule)
            slack_ns = -TEMPERATURE * problem.typical_ns * math.log(1 - rng.random())
            if (is_plain and rule == self.rule) or score[:2] <= (self.score[0], self.score[1] + slack_ns):
                self._stand_at(self.forward)
                self.rule = rule
            if score < best_score:
                best_score, best_genes = score, self.forward.genes()
        if best_genes:
            self.best.set(*best_genes)

    def _stand_at(self, draft: Draft) -> None:
        self.score, self.mode, self.finish = draft.score, draft.genome.mode.copy(), draft.state.finish[:-1].copy()
        self.order = draft.genome.order.copy()

    def _other_modes(self) -> Ints:
        mode, rng = self.mode.copy(), self.rng
        if rng.random() < 0.7:
            begin = rng.integers(len(mode))
            ops = self.order[begin : begin + 1 + rng.integers(LONGEST_STRETCH)]
            mode[ops] = np.minimum(rng.integers(self.mode_count.max()), self.mode_count[ops] - 1)
        return mode

    def _pack(self, mode: Ints, leads: int, price_ns: int) -> tuple[int, int, int, int]:
        """Shaking takes less than an op's duration off its finish, so it still comes after its predecessors."""
        last, (lead, back_lead) = len(mode) - 1, self.leads[leads]
        shaken = self.finish - self.rng.random(len(mode)) * 0.5 * self.least_ns
        self.backward.set(last - _latest_first(self.order, shaken), mode[::-1], back_lead, price_ns)
        self.forward.set(
            last - _latest_first(self.backward.genome.order, self.backward.state.finish), mode, lead, price_ns
        )
        return self.forward.score


def _latest_first(order: Ints, finish: "np.ndarray[tuple[int, ...], np.dtype[np.number]]") -> Ints:
    return order[np.argsort(finish[order], kind="stable")][::-1]
