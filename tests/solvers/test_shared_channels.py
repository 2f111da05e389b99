"""With ports, switches and launches, the mappers' bounds stay valid, and their periods exact."""

import random

import pytest
from brute_force_devices import best_value, problem_of, shared_case, value_of

from streamplan import Channel, Edge, Graph, Hardware, Link, Op, solve
from streamplan.driver.methods import MAPPERS
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.solution import MappingSolution
from streamplan.heuristics.mapping.tables import ints
from streamplan.solvers.shared.mapping_incumbent import MappingIncumbent


@pytest.mark.parametrize("objective", ["latency", "throughput"])
@pytest.mark.parametrize("seed", range(4))
def test_the_exact_mappers_agree_with_brute_force(seed, objective):
    graph, hardware, devices = shared_case(seed)
    optimum, problem = best_value(graph, hardware, devices, objective), problem_of(graph, hardware, devices, objective)
    for method in ("cpsat", "milp"):
        proposal = MAPPERS[method].load()(problem, None, Budget(work=3000))
        assert (proposal.mapping is None) == (optimum is None)
        if proposal.mapping:
            value = value_of(graph, hardware, proposal.mapping.to_plan(problem), objective)
            assert problem.proved_ns(proposal.bound_ns) <= optimum <= value <= 1.15 * optimum
            assert objective == "latency" or value == optimum


@pytest.mark.parametrize("objective", ["latency", "throughput"])
def test_the_mappers_score_a_mapping_as_the_simulator_does(objective):
    for seed in range(60):
        rng, (graph, hardware, devices) = random.Random(seed), shared_case(seed)
        problem = problem_of(graph, hardware, devices, objective)
        place = [rng.choice(problem.devices) for _ in problem.units]
        mapping = Mapping(range(problem.size), [place[unit] for unit in problem.unit_of])
        if problem.fits(mapping.device) and not hardware.kernel_gap_ns:
            incumbent = MappingIncumbent(problem)
            incumbent.offer(mapping)
            assert incumbent.best.value_ns == value_of(graph, hardware, mapping.to_plan(problem), objective)
            if objective == "throughput":
                solution = MappingSolution(problem, 0)
                solution.set(ints(mapping.order), ints(place))
                assert solution.value_ns == incumbent.best.value_ns


def test_a_fan_out_through_one_port_is_proved():
    ops = [Op("source", 100, device=0), *(Op(f"reader{at}", 100, device=at) for at in (1, 2, 3))]
    graph = Graph(ops, [Edge("source", op.name, 1000) for op in ops[1:]])
    hardware = Hardware(link=Link(1, 50), channels=[Channel("port", 1)])
    result = solve(graph, hardware=hardware, devices=4, streams=1, method="cpsat", work_limit=500).result
    assert (result.makespan_ns, result.status) == (3250, "optimal")
