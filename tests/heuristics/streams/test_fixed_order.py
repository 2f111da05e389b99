import random

from brute_force import best_makespan_ns
from random_graphs import random_case

from streamplan import Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams import greedy, search
from streamplan.heuristics.streams.fixed_order import FixedOrderSearch
from streamplan.heuristics.streams.timing import times_of
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import one_stream
from streamplan.models.checker import check_plan


def checked(graph, problem, schedule):
    verdict = check_plan(graph, problem.hardware, schedule.to_plan(problem), order=problem.order)
    assert verdict.valid, verdict.reason
    return verdict


def test_the_compiled_times_and_events_of_any_assignment_are_the_simulators():
    queued = 0
    for seed in range(400):
        rng = random.Random(seed)
        graph, hardware = random_case(seed, 1 + seed % 30, free_events=seed % 3 == 0, zeros=0.2)
        problem = Problem.of(graph, hardware, Request(order="fixed"))
        stream = [rng.randrange(5) for _ in problem.names]
        schedule = with_data_events(problem, (), stream, [rng.randrange(len(modes)) for modes in problem.modes])
        verdict, times = checked(graph, problem, schedule), times_of(problem, schedule)
        assert times.start_ns == [verdict.timeline.start_ns[graph.index[name]] for name in problem.names]
        assert (times.makespan_ns, times.queued_ns) == (verdict.makespan_ns, verdict.queued_ns)
        annealer = FixedOrderSearch(problem, 5, Budget(work=1))
        annealer.adopt(schedule)
        assert annealer.state.best_score.tolist() == [0, verdict.makespan_ns, verdict.events]
        queued += verdict.queued_ns
    assert queued


def test_search_from_one_stream_overtakes_greedy():
    searched = listed = 0
    for seed in range(3):
        graph, hardware = random_case(seed, 50, labels=0.05 * seed)
        problem = Problem.of(graph, hardware, Request(order="fixed"))
        start = one_stream(problem) if not seed else None
        searched += checked(graph, problem, search.plan(problem, 4, start, Budget(work=100)).schedule).makespan_ns
        listed += checked(graph, problem, greedy.plan(problem, 4, None, Budget(work=100)).schedule).makespan_ns
    assert searched < 0.97 * listed


def test_search_matches_brute_force_on_tiny_graphs():
    for seed in range(12):
        graph, hardware = random_case(seed, 4)
        problem = Problem.of(graph, hardware, Request(order="fixed"))
        found = checked(graph, problem, search.plan(problem, 3, None, Budget(work=50)).schedule)
        assert found.makespan_ns <= best_makespan_ns(graph, hardware, 3, "queue", order="fixed")
