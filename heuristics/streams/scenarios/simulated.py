"""Runs the annealer that simulates its moves exactly, on one batch of samples after another."""

import numpy as np

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import Ints, tables_of
from streamplan.heuristics.kernels.fixed_annealer import new_fixed_annealer_state
from streamplan.heuristics.kernels.queueing import new_queue_state
from streamplan.heuristics.kernels.sharing_annealer import new_sharing_annealer_state
from streamplan.heuristics.streams.scenarios.keeper import Keeper
from streamplan.heuristics.streams.scenarios.kernels.racing import Race, anneal_racing
from streamplan.heuristics.streams.scenarios.samples import OPS_PER_WORK, Scenarios
from streamplan.heuristics.streams.search.annealing import EVENT_PRICE
from streamplan.heuristics.streams.solution import stream_numbers, usable_streams
from streamplan.heuristics.streams.timing import schedule_in, times_of
from streamplan.heuristics.structure.blocks import cut_ops
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule

SAMPLES = 16
HOT, COLD = 0.1, 0.01
FINISH_WEIGHT, PATIENCE, FIRST_SLACK = 0.2, 0.7, 0.5
MOVES_PER_PAIR = 50
BATCHES, MAX_BATCH = 24, 200
"""The samples are drawn anew about this often, and at least once in that much work."""

_BY_BUCKET = "duration", "demand", "packed", "pool_bits", "launch_lag"


def anneal_simulated(keeper: Keeper, cap: int, budget: Budget) -> None:
    """Anneal from the keeper's best, and show it the plan after each batch. Strict capacity is not kept."""
    scenarios, problem = keeper.scenarios, keeper.scenarios.problem
    streams, size, common = usable_streams(problem, cap), problem.size, tables_of(scenarios.buckets[0])
    tables = common._replace(overhead=0, **{name: getattr(common, name).copy() for name in _BY_BUCKET})
    queues = new_queue_state(tables, streams, len(tables.before) + size + 1)
    state, race = new_sharing_annealer_state(size, streams, budget.seed), _new_race(scenarios)
    fixed, genes = new_fixed_annealer_state(size, streams, budget.seed), state.genes
    genes[:] = _genes_of(problem, keeper.best, streams)
    set_up = race.factor.size * len(scenarios.buckets) / OPS_PER_WORK
    enough, moves = MOVES_PER_PAIR * size**2, 0
    batch = max(4 * set_up, min(MAX_BATCH, budget.left / BATCHES, enough * size / OPS_PER_WORK / BATCHES))
    while streams > 1 and moves < enough and not budget.exhausted:
        temperature = problem.typical_ns * HOT * (COLD / HOT) ** max(budget.used, moves / enough)
        race.factor[:] = scenarios.factors(keeper.rng, SAMPLES)
        work = min(batch, budget.left)
        moves += anneal_racing(tables, queues, state, fixed, race, 1 + int(work * OPS_PER_WORK), temperature)
        budget.spend(work + set_up)
        schedule = schedule_in(queues)
        goes_on = keeper.consider(schedule, temperature, budget)
        genes[:] = _genes_of(problem, schedule if goes_on else keeper.best, streams)


def _genes_of(problem: Problem, schedule: Schedule, streams: int) -> Ints:
    """Encode a schedule. Under free order the ops are sorted by time, and each keeps one event that holds it back."""
    order, blocker = schedule.order, [-1] * problem.size
    if problem.order == "free":
        times = times_of(problem, schedule)
        order = problem.launchable(sorted(order, key=times.start_ns.__getitem__) if times else order)
        for record, wait in schedule.events:
            if record not in problem.before[wait]:
                blocker[wait] = record
    stream = np.maximum(0, stream_numbers(problem, schedule, streams))
    return np.array([order, stream, schedule.mode, blocker], np.int64)


def _new_race(scenarios: Scenarios) -> Race:
    problem, tables = scenarios.problem, [tables_of(bucket) for bucket in scenarios.buckets]
    bounds, samples = _block_bounds(problem), SAMPLES if scenarios.noise else 1
    block_at = np.searchsorted(bounds, np.arange(problem.size), side="right") - 1
    return Race(
        **{name: np.stack([getattr(one, name) for one in tables]) for name in _BY_BUCKET},
        weight=np.array(scenarios.weights, np.float64),
        factor=np.ones((samples, problem.size)),
        bounds=np.array(bounds, np.int64),
        block_at=np.minimum(block_at, len(bounds) - 2),
        cost=np.zeros((len(bounds) - 1, samples)),
        trial=np.zeros((len(bounds) - 1, samples)),
        is_fixed=problem.order == "fixed",
        forbids_queueing=problem.capacity != "queue",
        stream_price=float(problem.hardware.stream_overhead_ns),
        event_price=EVENT_PRICE * problem.hand_over_ns,
        excess_price=4.0 * problem.typical_ns,
        finish_weight=FINISH_WEIGHT,
        patience=PATIENCE,
        first_slack=FIRST_SLACK * problem.typical_ns * scenarios.noise / 0.1,
    )


def _block_bounds(problem: Problem) -> list[int]:
    """The first and the last op, and the cut ops that have other ops before them. A host couples all blocks."""
    cuts = [] if problem.launches else cut_ops(problem)
    inner = [op for before, op in zip([-1, *cuts], cuts, strict=False) if before + 1 < op < problem.size - 1]
    return [0, *inner, problem.size - 1]
