import random
from dataclasses import replace

import pytest
from brute_force import implied_events
from random_graphs import fork_join, random_graph, random_hardware

import streamplan
from streamplan import Edge, Graph, Hardware, Op, Request
from streamplan.heuristics.bounds.energetic.piece_bounds import piece_bounds_of
from streamplan.heuristics.bounds.pieces import pieces_of
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams import greedy, search
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import one_stream
from streamplan.models.checker import check_plan
from streamplan.solvers.cpsat.streams.pieces import plan_pieces


def chained(blocks, seed):
    """The blocks in a row, with one or two cut ops between them, and none at the ends."""
    rng, ops, edges, last = random.Random(seed), [], [], None
    for at, block in enumerate(blocks):
        ops += [replace(op, name=f"{at}.{op.name}") for op in block.ops]
        edges += [Edge(f"{at}.{edge.source}", f"{at}.{edge.target}") for edge in block.edges]
        sources = [f"{at}.{op.name}" for op in block.ops]
        edges += [Edge(last, name) for name in sources if last]
        for step in range(rng.randint(1, 2) if at < len(blocks) - 1 else 0):
            ops.append(Op(last := f"cut{at}.{step}", 700, {"aic": 2}, [streamplan.Mode(600, {"aic": 4})]))
            edges += [Edge(name, last) for name in sources]
            sources = [last]
    return Graph(ops, edges)


def checked(graph, problem, schedule):
    plan = schedule.to_plan(problem)
    verdict = check_plan(graph, problem.hardware, plan, capacity=problem.capacity)
    assert verdict.valid, verdict.reason
    assert not implied_events(plan)
    return verdict


@pytest.mark.parametrize("capacity", ["windows", "strict", "queue"])
def test_pieces_join_into_a_valid_plan_within_the_cap_and_above_the_bound(capacity):
    for seed in range(12):
        rng = random.Random(seed)
        graph = chained([random_graph(rng, rng.randint(2, 9)) for _ in range(60 if seed == 0 else 4)], seed)
        problem = Problem.of(graph, random_hardware(rng, free_events=seed % 4 == 1), Request(capacity=capacity))
        assert pieces_of(problem)
        verdict = checked(graph, problem, search.plan(problem, 3, one_stream(problem), Budget(work=40)).schedule)
        assert verdict.streams <= 3
        assert piece_bounds_of(problem).weakest(3)[0] <= verdict.makespan_ns < sum(problem.least_ns)


def test_equal_blocks_are_one_piece_so_a_long_graph_is_planned_as_well_as_a_short_one():
    hardware = Hardware("h", {}, 700, 400)
    pieces = pieces_of(Problem.of(fork_join(7, 2000, blocks=500), hardware, Request()))
    assert sorted(len(piece.begins) for piece in pieces) == [1, 1, 498]
    short, long = (
        streamplan.solve(fork_join(7, 2000, blocks=count), hardware, method="search", streams=4, work_limit=300).result
        for count in (1, 500)
    )
    assert long.makespan_ns - 1000 == 500 * (short.makespan_ns - 1000)


def test_cpsat_on_pieces_proves_a_graph_too_large_for_it_whole():
    rng = random.Random(1)
    graph = chained([random_graph(rng, 5) for _ in range(3)] * 12, 1)
    problem = Problem.of(graph, Hardware("h", {"aic": 4, "aiv": 6}, 150, 400), Request())
    start = greedy.plan(problem, 3, None, Budget(work=10)).schedule
    before = piece_bounds_of(problem).weakest(3)[0]
    proposal = plan_pieces(problem, 3, start, Budget(work=20_000))
    assert before < proposal.bound_ns == checked(graph, problem, proposal.schedule).makespan_ns
