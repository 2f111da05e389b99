"""Forward-backward improvement, which finds the work that must go early because a pool is short later.

A schedule is packed against its end by decoding the reversed graph, latest finish first, and then against its start
again in the order that this gives. Paths alone do not know that a pool will be short; the packed order does. Between
rounds the order is perturbed, and a stretch of ops gets other core limits.
"""

import math
from dataclasses import replace

import numpy as np

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import AUTO, Ints
from streamplan.heuristics.streams.priority_rules import path_genes
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import Problem

PLAIN_ROUNDS = 8
"""The first rounds only pack, and go on from each result, better or not."""
MAX_STRETCH = 40
TEMPERATURE = 1.0
"""The temperature at which a worse round is accepted, as a share of the median duration."""


@per_problem
def _reversed(problem: Problem) -> Problem:
    last = problem.size - 1
    before = [[last - op for op in reversed(later)] for later in reversed(problem.after)]
    names, modes, labels = problem.names[::-1], problem.modes[::-1], problem.labels[::-1]
    untimed = [one for one in problem.constraints if one.kind != "deadline"]
    return replace(problem, names=names, before=before, modes=modes, labels=labels, launches=(), constraints=untimed)


class Packer:
    """Runs forward-backward rounds on solutions of its own, and copies each new best to the one that it was given."""

    def __init__(self, solution: StreamSolution, seed: int, surcharge_ns: int = 0) -> None:
        """`surcharge_ns` is added to every price of a wait."""
        problem, self.surcharge_ns = solution.problem, surcharge_ns
        self.best, self.rng, self.rounds = solution, np.random.default_rng(seed), 0
        self.forward, self.backward = (
            StreamSolution(one, solution.streams, solution.budget) for one in (problem, _reversed(problem))
        )
        paths = path_genes(problem)
        back = np.full(problem.size, AUTO)
        back[problem.size - 1 - paths[paths >= 0]] = problem.size - 1 - np.flatnonzero(paths >= 0)
        self.leaders: list[tuple[Ints | int, Ints | int]] = [
            (AUTO, AUTO),
            *([(paths, back)] if problem.hand_over_ns else []),
        ]
        self.least_ns, self.mode_count = np.array(problem.least_ns), np.diff(solution.tables.mode_at)
        self.rule = int((solution.genome.leader >= 0).mean() > 0.5) % len(self.leaders), problem.hand_over_ns // 2
        """The index into `leaders` and the price of a wait that the last accepted round used."""
        self._move_to(solution)

    def run(self, budget: Budget) -> None:
        self.best.budget = self.forward.budget = self.backward.budget = budget
        problem, rng = self.best.problem, self.rng
        best_score, best_genes = self.best.score, None
        while not budget.exhausted and best_score[:2] > (0, budget.target_ns):
            self.rounds += 1
            is_plain, rule = self.rounds <= PLAIN_ROUNDS, self.rule
            if rng.random() < 0.3:
                rule = int(rng.integers(len(self.leaders))), problem.hand_over_ns * int(rng.choice([0, 1, 2, 4])) // 4
            score = self._pack(self.mode if is_plain else self._perturbed_modes(), *rule)
            slack_ns = -TEMPERATURE * problem.typical_ns * math.log(1 - rng.random())
            if (is_plain and rule == self.rule) or score[:2] <= (self.score[0], self.score[1] + slack_ns):
                self._move_to(self.forward)
                self.rule = rule
            if score < best_score:
                best_score, best_genes = score, self.forward.genes()
        if best_genes:
            self.best.set(*best_genes)

    def _move_to(self, solution: StreamSolution) -> None:
        self.score, self.finish = solution.score, solution.state.finish[:-1].copy()
        self.order, self.mode = solution.genome.order.copy(), solution.genome.mode.copy()

    def _perturbed_modes(self) -> Ints:
        mode, rng = self.mode.copy(), self.rng
        if rng.random() < 0.7:
            begin = rng.integers(len(mode))
            ops = self.order[begin : begin + 1 + rng.integers(MAX_STRETCH)]
            mode[ops] = np.minimum(rng.integers(self.mode_count.max()), self.mode_count[ops] - 1)
        return mode

    def _pack(self, mode: Ints, leaders: int, price_ns: int) -> tuple[int, int, int, int]:
        """Decode backward and then forward, and return the score.

        The noise takes less than an op's duration off its finish, so the op still comes after its predecessors.
        """
        last, (leader, back_leader) = len(mode) - 1, self.leaders[leaders]
        price_ns += self.surcharge_ns
        perturbed = self.finish - self.rng.random(len(mode)) * 0.5 * self.least_ns
        self.backward.set(last - _latest_first(self.order, perturbed), mode[::-1], back_leader, price_ns)
        self.forward.set(
            last - _latest_first(self.backward.genome.order, self.backward.state.finish), mode, leader, price_ns
        )
        return self.forward.score


def _latest_first(order: Ints, finish: "np.ndarray[tuple[int, ...], np.dtype[np.number]]") -> Ints:
    return order[np.argsort(finish[order], kind="stable")][::-1]
