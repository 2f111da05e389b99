"""Whatever the genes, the decoder's schedule is valid, has no implied event, and has the simulator's times."""

import random

import pytest
from brute_force import implied_events
from random_graphs import fork_join, random_case

from streamplan import Graph, Hardware, Op, Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.structure.events import reduced_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.checker import check_plan


def random_draft(problem, rng):
    solution = StreamSolution(problem, rng.randint(1, 6), Budget(work=1))
    depth = []
    for earlier in problem.before:
        depth.append(max((depth[op] for op in earlier), default=0) + rng.random() ** 3 + 1e-9)
    solution.set(
        sorted(range(problem.size), key=depth.__getitem__),
        [rng.randrange(len(modes)) for modes in problem.modes],
        [rng.choice([-1, rng.randrange(problem.size), -2 - rng.randrange(7)]) for _ in depth],
        rng.choice([0, 300]),
        rng.choice([1, 2, 24]),
    )
    return solution


def assert_exact(graph, problem, solution):
    plan = solution.schedule().to_plan(problem)
    verdict = check_plan(graph, problem.hardware, plan, capacity=problem.capacity)
    assert verdict.valid, verdict.reason
    assert [verdict.timeline.start_ns[graph.index[name]] for name in problem.names] == solution.state.start[
        :-1
    ].tolist()
    assert solution.score[1:] == (verdict.makespan_ns, verdict.streams, verdict.events)
    assert not implied_events(plan)
    return verdict


@pytest.mark.parametrize("capacity", ["windows", "strict", "queue"])
def test_random_genes_decode_to_the_simulated_times(capacity):
    queued = 0
    for seed in range(250):
        graph, hardware = random_case(seed, 2 + seed % 45, free_events=seed % 5 == 0, labels=0.2 * (seed % 3 == 0))
        problem = Problem.of(graph, hardware, Request(capacity=capacity))
        solution = random_draft(problem, random.Random(seed))
        queued += assert_exact(graph, problem, solution).queued_ns
        solution.tidy()
        assert_exact(graph, problem, solution)
    assert bool(queued) == (capacity == "queue")


def test_pools_too_large_for_one_machine_word_are_all_respected():
    pools = {f"pool{at}": 2**30 for at in range(5)}
    graph = Graph([Op(f"{pool}.{copy}", 1000, {pool: 2**29 + 1}) for pool in pools for copy in range(2)])
    problem = Problem.of(graph, Hardware("wide", pools), Request())
    solution = StreamSolution(problem, 10, Budget(work=1))
    solution.set(range(10), [0] * 10)
    assert assert_exact(graph, problem, solution).makespan_ns == 2000


def test_cores_are_handed_over_along_a_stream_without_an_event():
    graph = fork_join(3, demand={"aic": 4})
    problem = Problem.of(graph, Hardware("one", {"aic": 4}, 150, 400), Request())
    solution = StreamSolution(problem, 3, Budget(work=1))
    solution.set(range(5), [0] * 5)
    assert solution.score == (0, 17000, 1, 0)


def test_without_pools_the_decoder_and_the_pruner_find_the_same_events():
    for seed in range(100):
        graph, hardware = random_case(seed, 25, density=0.2)
        graph = Graph([Op(op.name, op.duration_ns) for op in graph.ops], graph.edges)
        problem = Problem.of(graph, hardware, Request())
        schedule = random_draft(problem, random.Random(seed)).schedule()
        assert sorted(reduced_events(problem.before, schedule.order, schedule.stream)) == sorted(schedule.events)
