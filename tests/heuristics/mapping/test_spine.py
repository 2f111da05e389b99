"""The bound from a graph's pieces counts transfers and memory, and never passes the optimum."""

import random
from dataclasses import replace

import pytest
from brute_force_devices import best_value, problem_of, shared_case, tiny_case, tiny_optimum

from streamplan import Edge, Graph, Hardware, Link, Op, Request, solve
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.mapping.spine import Spine
from streamplan.heuristics.mapping.tiling import tiled_with_room
from streamplan.models.checker import check_plan
from streamplan.solvers.cpsat.devices.pieces import solve_pieces


def proved_ns(problem, streams):
    spine = Spine(problem)
    bounds, layouts = solve_pieces(spine, len(problem.devices), streams, Budget(work=2000))
    return spine.bound_ns({}), spine.bound_ns(bounds), list(tiled_with_room(spine, problem, layouts))


def test_memory_forces_the_cheapest_transfers_on_a_chain():
    ops = [Op(str(at), 100, weight_bytes=10) for at in range(6)]
    edges = [Edge(str(at), str(at + 1), size) for at, size in enumerate([7, 900, 800, 5, 900])]
    bounds = [
        Spine(problem_of(Graph(ops, edges), Hardware(link=Link(1, 50), memory_bytes=room), 6, "latency")).bound_ns({})
        for room in (60, 40, 30, 20)
    ]
    assert bounds == [600, 600 + 55, 600 + 57 + 55, 600 + 57 + 850 + 55]


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 6, 8, 10])
def test_the_bound_holds_against_brute_force(seed):
    case = shared_case(seed) if seed % 2 else tiny_case(seed)
    optimum = best_value(*case, "latency") if seed % 2 else tiny_optimum(seed, "latency")
    problem = problem_of(*case, "latency")
    if optimum is not None:
        plain_ns, solved_ns, mappings = proved_ns(problem, 1)
        assert plain_ns <= solved_ns <= optimum
        assert all(check_plan(*case[:2], mapping.to_plan(problem)) for mapping in mappings)


def layers(count, seed=0, room=None):
    """Blocks of two heavy branches, each block with its own view of a mask that is made once."""
    rng = random.Random(seed)
    first, second, size = rng.randint(20, 60) * 1000, rng.randint(20, 60) * 1000, rng.randint(1, 30) * 1000
    ops, edges = [Op("mask", 500), Op("sum0", 2000, {"sm": 4})], []
    for at in range(1, count + 1):
        ops += [Op(f"view{at}", 0), Op(f"sum{at}", 2000, {"sm": 4})]
        edges += [Edge("mask", f"view{at}", 8, "mask"), Edge(f"view{at}", f"sum{at}", 8)]
        for name, duration_ns in ((f"gate{at}", first), (f"up{at}", second)):
            ops.append(Op(name, duration_ns, {"sm": rng.choice([2, 4]) if seed else 4}, weight_bytes=10**6))
            edges += [Edge(f"sum{at - 1}", name, size, "x"), Edge(name, f"sum{at}", size)]
    return Graph(ops, edges), Hardware(resources={"sm": 4}, link=Link(1, 900, launch_ns=300), memory_bytes=room)


@pytest.mark.parametrize("seed", range(1, 4))
def test_the_bound_holds_for_plans_with_several_streams(seed):
    graph, hardware = layers(3, seed, room=4 * 10**6)
    hardware = replace(hardware, kernel_gap_ns=seed % 3 * 700)
    plan = solve(graph, hardware=hardware, devices=3, streams=2, work_limit=200, ignore_activations=True)
    assert proved_ns(MappingProblem.of(graph, hardware, Request(), range(3)), 2)[1] <= plan.result.makespan_ns


@pytest.mark.parametrize("room", [None, 15 * 10**6])
def test_a_repeated_block_is_solved_once_to_a_small_gap(room):
    graph, hardware = layers(24, room=room)
    assert len(set(Spine(problem_of(graph, hardware, 4, "latency")).shapes)) <= 3
    result = solve(graph, hardware=hardware, devices=4, streams=1, work_limit=300).result
    assert result.makespan_ns < 0.9 * result.single_stream_ns
    assert result.gap < 0.02
