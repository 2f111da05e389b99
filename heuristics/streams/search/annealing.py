"""Runs the compiled annealer, pass after pass, at a falling temperature."""

from itertools import accumulate, chain

import numpy as np

from streamplan.heuristics.kernels.annealer import Pass, anneal, look_ahead, new_notes
from streamplan.heuristics.kernels.arrays import NEVER
from streamplan.heuristics.streams.draft import Draft

WINDOW, REACH, MARGIN = 16, 16, 10
HOT, COLD = 0.1, 0.03
"""The first and the last pass's temperature, as a share of the median duration."""
HURRY = 0.6
EVENT_PRICE = 0.02
"""As a share of a hand-over: enough to shed events that buy nothing."""
LOOK_BACK = 4
MAX_ROUNDS, FEWEST_PASSES = 64, 3
MOVES_PER_WORK = 70
MOVES_PER_PAIR = 200
"""A small graph is done after this many moves for each pair of ops, whatever is left of the budget."""


def anneal_draft(draft: Draft) -> None:
    """Spend the draft's budget, and leave it at the best schedule met."""
    _Annealer(draft).run()


class _Annealer:
    def __init__(self, draft: Draft) -> None:
        self.draft, self.budget, problem = draft, draft.budget, draft.problem
        self.notes = new_notes(problem.size, self.budget.seed)
        self.after_at = np.array([0, *accumulate(map(len, problem.after))], np.int64)
        self.after = np.fromiter(chain.from_iterable(problem.after), np.int64)
        self.typical_ns = float(problem.typical_ns)
        self.best_score, self.best_genes = draft.score, draft.genes()

    def run(self) -> None:
        draft, budget, size = self.draft, self.budget, self.draft.problem.size
        enough, moves = MOVES_PER_PAIR * size**2, 0
        rounds = max(2, min(MAX_ROUNDS, int(budget.left * MOVES_PER_WORK / (FEWEST_PASSES * size))))
        draft.tidy()
        while not budget.exhausted and moves < enough and self.best_score[:2] > (0, budget.target_ns):
            temperature = self.typical_ns * HOT * (COLD / HOT) ** max(budget.used, moves / enough)
            self._pass(rounds, temperature)
            moves += rounds * size
            if draft.score[:2] > (self.best_score[0], self.best_score[1] + temperature * size**0.5):
                draft.set(*self.best_genes)
            draft.tidy()
        draft.set(*self.best_genes)

    def _pass(self, rounds: int, temperature: float) -> None:
        draft, notes, problem = self.draft, self.notes, self.draft.problem
        arrays = draft.tables, draft.genome, draft.state, notes
        event_price, excess_price = EVENT_PRICE * problem.hand_over_ns, self.typical_ns * 4
        settings = Pass(WINDOW, REACH, MARGIN, rounds, temperature, HURRY, event_price, excess_price)
        look_ahead(*arrays)
        draft.genome.look_back[0] = LOOK_BACK
        notes.best_value[:] = NEVER
        for begin in range(0, problem.size, 4 * WINDOW):
            draft.spend(
                anneal(*arrays, settings, self.after_at, self.after, begin, min(problem.size, begin + 4 * WINDOW))
            )
            if self.budget.exhausted:
                break
        draft.decode()
        self._keep_if_best()
        if notes.best_value[0] < NEVER and (0, notes.best_value[0]) < draft.score[:2]:
            order, lead, mode, _ = notes.best.T
            position = np.argsort(order)
            draft.set(order, mode[position], lead[position], int(draft.genome.wait_price[0]), LOOK_BACK)
            self._keep_if_best()

    def _keep_if_best(self) -> None:
        if self.draft.score < self.best_score:
            self.best_score, self.best_genes = self.draft.score, self.draft.genes()
