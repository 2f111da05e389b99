"""Runs the annealer that decodes its moves, and so keeps any capacity promise, on lanes of scenarios."""

import numpy as np

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.annealer import Settings, look_ahead, new_annealer_state
from streamplan.heuristics.kernels.arrays import tables_of, zeros
from streamplan.heuristics.streams.scenarios.keeper import Keeper
from streamplan.heuristics.streams.scenarios.kernels.lanes import Lanes, anneal_lanes
from streamplan.heuristics.streams.scenarios.samples import Scenarios, scaled
from streamplan.heuristics.streams.search.annealing import EVENT_PRICE, LOOK_BACK, MARGIN, REACH, WINDOW
from streamplan.heuristics.streams.solution import StreamSolution

LANES = 32
HOT, COLD = 0.1, 0.02
"""The first and the last pass's temperature, as a share of the median duration."""
SLACK = 0.5
FINISH_WEIGHT = 0.6
MAX_ROUNDS, MIN_PASSES = 48, 6
MOVES_PER_WORK, MOVES_PER_PAIR = 55, 100


def anneal_decoded(keeper: Keeper, cap: int, budget: Budget) -> None:
    """Anneal from the keeper's best, with fresh noise for each pass over the order, and show it every result."""
    scenarios, problem = keeper.scenarios, keeper.scenarios.problem
    solution, state = StreamSolution(problem, cap, budget), new_annealer_state(problem.after, budget.seed)
    arrays, typical_ns = (solution.tables, solution.genome, solution.state, state), float(problem.typical_ns)
    lanes, size = _new_lanes(scenarios, solution.streams), problem.size
    rounds = max(2, min(MAX_ROUNDS, 2 * size, int(budget.left * MOVES_PER_WORK / (MIN_PASSES * size))))
    enough, prices = MOVES_PER_PAIR * size**2, (EVENT_PRICE * problem.hand_over_ns, 4 * typical_ns)
    solution.adopt(keeper.best)
    for moves in range(0, enough, rounds * size):
        if budget.exhausted:
            return
        temperature = typical_ns * HOT * (COLD / HOT) ** max(budget.used, moves / enough)
        settings = Settings(WINDOW, REACH, MARGIN, rounds, temperature, FINISH_WEIGHT, *prices)
        _draw_durations(scenarios, lanes, keeper.rng)
        solution.tidy()
        look_ahead(*arrays)
        solution.genome.look_back[0] = LOOK_BACK
        for first in range(0, size, WINDOW):
            if not budget.exhausted:
                solution.spend(anneal_lanes(*arrays, lanes, settings, first))
        solution.decode()
        if not keeper.consider(solution.schedule(), temperature, budget):
            solution.adopt(keeper.best)


def _new_lanes(scenarios: Scenarios, streams: int) -> Lanes:
    """Give each bucket as many lanes, side by side."""
    problem, tables = scenarios.problem, [tables_of(bucket) for bucket in scenarios.buckets]
    each, size = max(2, LANES // len(tables) // 2 * 2) if scenarios.noise else 1, problem.size
    count, mean_ns = each * len(tables), max(1, sum(problem.least_ns))

    def by_lane(values: object) -> np.ndarray[tuple[int, ...], np.dtype[np.float32]]:
        return np.ascontiguousarray(np.moveaxis(np.repeat(np.array(values, np.float32), each, axis=0), 0, -1))

    adds_events = problem.capacity == "windows" and len(tables) > 1
    return Lanes(
        duration=by_lane([one.duration for one in tables]),
        demand=by_lane([one.demand for one in tables]),
        weight=by_lane([weight / each for weight in scenarios.weights]),
        scale=by_lane([sum(bucket.least_ns) / mean_ns for bucket in scenarios.buckets]),
        queue_cost=float(problem.hand_over_ns * adds_events),
        slack=problem.typical_ns * SLACK * (scenarios.noise / 0.1 + 4 * (len(tables) > 1)),
        finish=np.zeros((size + 1, count), np.float32),
        longest=np.zeros((size + 1, count), np.float32),
        by_start=zeros(size),
        stamp=zeros(size),
        holders=zeros(streams),
        seen=zeros(streams),
        scratch=np.zeros((2, count), np.float32),
    )


def _draw_durations(scenarios: Scenarios, lanes: Lanes, rng: np.random.Generator) -> None:
    each = len(lanes.weight) // len(scenarios.buckets)
    for at, tables in enumerate(map(tables_of, scenarios.buckets)):
        factors = np.repeat(scenarios.factors(rng, each), np.diff(tables.mode_at), axis=1)
        lanes.duration[:, at * each : (at + 1) * each] = scaled(tables.duration, tables.gap, factors).T
