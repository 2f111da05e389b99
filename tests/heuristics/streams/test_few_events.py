"""A pass of the search for few events gives a valid schedule, timed as the simulator does, whatever it starts from."""

import pytest
from brute_force import implied_events
from random_graphs import random_case, with_rules

from streamplan import Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.greedy import greedy_solution
from streamplan.heuristics.streams.simplify.passes import Passes
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.checker import check_plan


@pytest.mark.parametrize("seed", range(24))
def test_a_pass_keeps_capacity_and_labels_and_implies_no_event(seed):
    graph, hardware = random_case(seed, (12, 70, 150)[seed % 3], seed % 7 == 0, modes=0.6, labels=0.2 * (seed % 2))
    graph, hardware = with_rules(graph, hardware, [(), ("gap",), ("gap", "host", "syncs"), ()][seed % 4], seed)
    capacity = "queue" if seed % 5 == 0 else "windows"
    problem = Problem.of(graph, hardware, Request(capacity=capacity))
    start = greedy_solution(problem, 4, Budget(work=0)).schedule()
    passes = Passes(problem, start.stream_count, seed)
    plan = passes.improved(start, 2000, Budget(work=10)).to_plan(problem)
    verdict = check_plan(graph, hardware, plan, capacity=capacity)
    assert verdict.reason is None and not implied_events(plan)
    if capacity == "windows":
        starts = {op.name: ns for op, ns in zip(graph.ops, verdict.timeline.start_ns, strict=True)}
        assert passes.run.start[:-1].tolist() == [starts[name] for name in problem.names]


def test_dear_events_are_shed():
    graph, hardware = random_case(3, 150, modes=0.6)
    problem = Problem.of(graph, hardware, Request())
    start = greedy_solution(problem, 4, Budget(work=0)).schedule()
    assert len(Passes(problem, 4, 0).improved(start, 20_000, Budget(work=40)).events) < len(start.events) / 2
