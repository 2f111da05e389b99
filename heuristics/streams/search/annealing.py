"""Runs the compiled annealer, pass after pass, at a falling temperature."""

import numpy as np

from streamplan.heuristics.kernels.annealer import Settings, anneal, look_ahead, new_annealer_state
from streamplan.heuristics.kernels.arrays import NEVER
from streamplan.heuristics.streams.solution import StreamSolution

WINDOW, REACH, MARGIN = 16, 16, 10
HOT, COLD = 0.1, 0.03
"""The first and the last pass's temperature, as a share of the median duration."""
FINISH_WEIGHT = 0.6
EVENT_PRICE = 0.02
"""The price of an event, as a share of a hand-over: enough to shed events that buy nothing."""
LOOK_BACK = 4
MAX_ROUNDS, MIN_PASSES = 64, 3
MOVES_PER_WORK = 70
MOVES_PER_PAIR = 200
"""A small graph is done after this many moves for each pair of ops, whatever is left of the budget."""


class Annealing:
    """Spends a solution's budget, and leaves it at the best schedule met."""

    def __init__(self, solution: StreamSolution) -> None:
        self.solution, self.budget, problem = solution, solution.budget, solution.problem
        self.state = new_annealer_state(problem.after, self.budget.seed)
        self.typical_ns = float(problem.typical_ns)
        self.best_score, self.best_genes = solution.score, solution.genes()

    def run(self) -> None:
        solution, budget, size = self.solution, self.budget, self.solution.problem.size
        enough, moves = MOVES_PER_PAIR * size**2, 0
        rounds = max(2, min(MAX_ROUNDS, int(budget.left * MOVES_PER_WORK / (MIN_PASSES * size))))
        solution.tidy()
        while not budget.exhausted and moves < enough and self.best_score[:2] > (0, budget.target_ns):
            temperature = self.typical_ns * HOT * (COLD / HOT) ** max(budget.used, moves / enough)
            self._pass(rounds, temperature)
            moves += rounds * size
            if solution.score[:2] > (self.best_score[0], self.best_score[1] + temperature * size**0.5):
                solution.set(*self.best_genes)
            solution.tidy()
        solution.set(*self.best_genes)

    def _pass(self, rounds: int, temperature: float) -> None:
        solution, state, problem = self.solution, self.state, self.solution.problem
        arrays = solution.tables, solution.genome, solution.state, state
        event_price, excess_price = EVENT_PRICE * problem.hand_over_ns, self.typical_ns * 4
        settings = Settings(WINDOW, REACH, MARGIN, rounds, temperature, FINISH_WEIGHT, event_price, excess_price)
        look_ahead(*arrays)
        solution.genome.look_back[0] = LOOK_BACK
        state.best_value[:] = NEVER
        for begin in range(0, problem.size, 4 * WINDOW):
            solution.spend(anneal(*arrays, settings, begin, min(problem.size, begin + 4 * WINDOW)))
            if self.budget.exhausted:
                break
        solution.decode()
        self._keep_if_best()
        if state.best_value[0] < NEVER and (0, state.best_value[0]) < solution.score[:2]:
            order, leader, mode, _ = state.best.T
            position = np.argsort(order)
            solution.set(order, mode[position], leader[position], int(solution.genome.wait_price[0]), LOOK_BACK)
            self._keep_if_best()

    def _keep_if_best(self) -> None:
        if self.solution.score < self.best_score:
            self.best_score, self.best_genes = self.solution.score, self.solution.genes()
