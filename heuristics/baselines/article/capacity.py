"""Capacity control and events: with the streams given, ops move within their dependencies until the cores suffice.

The decoder adds the events that data needs, and one more wait for an op whose window is full. It adds none that others
imply. Under fixed order the runtime decides order and events, so there is only timing to do.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.solution import STEPS_PER_WORK, StreamSolution
from streamplan.heuristics.streams.timing import times_of
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule

Option = TypeVar("Option")


class Candidate(NamedTuple):
    score: tuple[int, int, int, int]
    """As `StreamSolution.score`."""
    schedule: Schedule


def best_of(candidates: Iterable[Candidate]) -> Candidate:
    return min(candidates, key=lambda candidate: candidate.score)


def in_time(options: Iterable[Option], problem: Problem, budget: Budget) -> Iterator[Option]:
    """Yield all the options; but on a large graph, no more than the first once a time limit has passed."""
    for option in options:
        yield option
        if budget.is_late(problem.size):
            return


def best_arrangement(problem: Problem, stream: Sequence[int], budget: Budget) -> Candidate:
    orders = [range(problem.size)] if problem.order == "fixed" else _orders(problem)
    return best_of(arrange(problem, order, stream, budget) for order in in_time(orders, problem, budget))


def arrange(problem: Problem, order: Sequence[int], stream: Sequence[int], budget: Budget) -> Candidate:
    """Schedule these streams in this order.

    Ops get their cores in that order too, or in the order in which they would if they queued.
    """
    candidates = [] if problem.order == "fixed" else [_decoded(problem, order, stream, budget)]
    if problem.order == "fixed" or problem.pools:
        queueing = with_data_events(problem, order, stream)
        times, events, most = times_of(problem, queueing), len(queueing.events), problem.hardware.max_events
        assert times is not None, "streams that keep one topological order cannot deadlock"
        budget.spend(100 * problem.size / STEPS_PER_WORK)
        if problem.capacity == "queue":
            excess = 0 if most is None else max(0, events - most)
            candidates.append(Candidate((excess, times.makespan_ns, queueing.stream_count, events), queueing))
        else:
            candidates.append(_decoded(problem, sorted(order, key=times.start_ns.__getitem__), stream, budget))
    return best_of(candidates)


def _decoded(problem: Problem, order: Sequence[int], stream: Sequence[int], budget: Budget) -> Candidate:
    solution = StreamSolution(problem, len(set(stream)), budget)
    solution.adopt(Schedule(order, stream, [0] * problem.size, ()))
    return Candidate(solution.score, solution.schedule())


@per_problem
def _orders(problem: Problem) -> list[Sequence[int]]:
    """Order the ops by latest start, by earliest start, by the middle of the two, and as in the graph."""
    earliest, latest = np.array(problem.heads_ns), -np.add(problem.tails_ns, problem.least_ns)
    keys = (latest, earliest, earliest + latest)
    return [*(np.argsort(key, kind="stable").tolist() for key in keys), range(problem.size)]
