import random
from dataclasses import replace
from itertools import permutations

import pytest
from random_graphs import random_case

from streamplan import Graph, Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.timing import times_of
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.checker import check_plan
from streamplan.solvers.shared.horizon import horizon_ns
from streamplan.solvers.shared.incumbent import Incumbent


@pytest.mark.parametrize("capacity", ["windows", "strict", "queue"])
def test_it_accepts_just_what_the_checker_does_and_within_the_horizon(capacity):
    verdicts = set()
    for seed in range(60):
        rng, (graph, hardware) = random.Random(seed), random_case(seed, 6, labels=0.2 * (seed % 2))
        problem = Problem.of(graph, replace(hardware, max_events=3), Request(capacity=capacity))
        schedule = with_data_events(problem, range(6), rng.choices(range(3), k=6))
        schedule = replace(schedule, events=schedule.events[seed % 5 == 0 :])
        timed = Incumbent(problem).check_and_offer(schedule, Budget(work=10))
        verdict = check_plan(graph, problem.hardware, schedule.to_plan(problem), capacity=capacity)
        assert bool(timed) == bool(verdict), seed
        assert not timed or timed.makespan_ns == verdict.makespan_ns <= horizon_ns(Incumbent(problem), 3)
        verdicts.add(bool(verdict))
    assert verdicts == {False, True}


def test_the_numberings_that_it_tries_include_the_best_of_all():
    gains = 0
    for seed in range(40):
        rng, (graph, hardware) = random.Random(seed), random_case(seed, 8)
        graph = Graph([replace(op, demand={"aic": rng.randint(1, 3)}, modes=()) for op in graph.ops], graph.edges)
        problem = Problem.of(graph, hardware, Request(capacity="queue"))
        schedule, incumbent = with_data_events(problem, range(8), rng.choices(range(4), k=8)), Incumbent(problem)
        renumbered = (replace(schedule, stream=[new[own] for own in schedule.stream]) for new in permutations(range(4)))
        makespans_ns = [times_of(problem, each).makespan_ns for each in renumbered]
        assert incumbent.offer_every_numbering(schedule, Budget(work=1000))
        assert incumbent.best.makespan_ns == min(makespans_ns), seed
        gains += min(makespans_ns) < makespans_ns[0]
    assert gains >= 5
