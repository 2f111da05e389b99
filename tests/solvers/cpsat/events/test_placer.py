"""What is particular to CP-SAT's event placer."""

import random
from dataclasses import replace

from brute_force import implied_events
from random_graphs import fork_join, random_case

from streamplan import Hardware, Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal
from streamplan.models.checker import check_plan
from streamplan.solvers.cpsat.events.placer import place_events


def test_a_placer_that_leaves_out_candidates_claims_no_bound():
    graph, hardware = random_case(1, 80)
    problem, rng = Problem.of(graph, hardware, Request()), random.Random(0)
    given = with_data_events(problem, range(80), [rng.randrange(4) for _ in range(80)])
    proposal = place_events(problem, given, Budget(work=300))
    plan = proposal.schedule.to_plan(problem)
    assert check_plan(graph, hardware, plan, capacity="windows")
    assert not implied_events(plan)
    assert (proposal.bound_ns, proposal.impossible) == (0, None)


def test_the_placer_declines_a_large_graph():
    problem = Problem.of(fork_join(2, blocks=400), Hardware("plain", {}, 100, 100, 0), Request())
    given = with_data_events(problem, range(problem.size), [op % 2 for op in range(problem.size)])
    assert place_events(problem, given, Budget(work=1000)) == Proposal()


def test_under_fixed_order_the_placer_has_only_the_derived_events():
    graph, hardware = fork_join(2), Hardware("plain", {}, 100, 100, 0)
    problem = Problem.of(graph, hardware, Request(order="fixed"))
    given = replace(with_data_events(problem, range(4), [0, 0, 1, 0]), events=())
    assert sorted(place_events(problem, given, Budget(work=100)).schedule.events) == [(0, 2), (2, 3)]
    tight = replace(problem, hardware=replace(hardware, max_events=1))
    assert "max_events" in place_events(tight, given, Budget(work=100)).impossible
