"""What the MILP mapper does beyond the suite that it shares with CP-SAT."""

import random
from dataclasses import replace

import pytest
from brute_force_devices import best_value, problem_of, tiny_case, value_of

from streamplan import Edge, Graph, Hardware, Op, Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.models.errors import MethodUnavailableError
from streamplan.models.hardware import Link
from streamplan.solvers.milp.backend.model import by_name
from streamplan.solvers.milp.backend.solver import minimise
from streamplan.solvers.milp.devices.assignment import Assignment
from streamplan.solvers.milp.devices.latency import build_latency_model
from streamplan.solvers.milp.devices.latency_solutions import latency_formulation
from streamplan.solvers.milp.devices.mapper import map_devices
from streamplan.solvers.milp.devices.throughput import ThroughputModel, bundles_of
from streamplan.solvers.shared.mapping_incumbent import MappingIncumbent

OBJECTIVES = pytest.mark.parametrize("objective", ["latency", "throughput"])


def solved(graph, hardware, devices, objective, start=None, work=5000):
    """(simulated value, bound)"""
    problem = problem_of(graph, hardware, devices, objective)
    proposal = map_devices(problem, start, Budget(work=work))
    return value_of(graph, hardware, proposal.mapping.to_plan(problem), objective), proposal.bound_ns


def layered(size):
    rng = random.Random(size)
    ops = [Op(f"op{at}", rng.randint(1, 50) * 100) for at in range(size)]
    edges = [Edge(f"op{rng.randrange(max(0, at - 6), at)}", f"op{at}", rng.randint(1, 300)) for at in range(1, size)]
    return Graph(ops, edges), Hardware(link=Link(1, 50, overlap=False))


@OBJECTIVES
def test_any_mapping_is_a_warm_start_at_no_more_than_its_simulated_value(objective):
    """Whichever of equal devices it uses. The exact models give it exactly that value."""
    tried = 0
    for seed in range(25):
        graph, hardware, devices = tiny_case(seed)
        problem, rng = problem_of(graph, hardware, devices, objective), random.Random(seed)
        guesses = (Mapping(range(problem.size), rng.choices(range(devices), k=problem.size)) for _ in range(100))
        if not (mapping := next((guess for guess in guesses if problem.fits(guess.device)), None)):
            continue
        tried += 1
        incumbent = MappingIncumbent(problem)
        incumbent.offer(mapping)
        value_ns, rule, traffic = incumbent.best.value_ns, incumbent.load_rule, incumbent.traffic
        assert value_ns == value_of(graph, hardware, mapping.to_plan(problem), objective)
        models = [(True, ThroughputModel(rule, bundles_of(rule), 2 * value_ns).formulation())]
        if objective == "latency":
            models = [
                (is_exact, latency_formulation(build_latency_model(traffic, 2 * value_ns, is_exact)))
                for is_exact in (False, True)
            ]
        for is_exact, model in models:
            start, lp = by_name(model.start_values(incumbent.best)), model.assignment.model.lp
            for variable in lp.variables():
                if variable.cat == "Integer":
                    variable.lowBound = variable.upBound = start[variable.name]
            result = minimise(lp, Budget(work=1000))
            assert result.optimal
            bound_ns = model.scale.bound_ns(result.bound)
            assert bound_ns == value_ns if is_exact else bound_ns <= value_ns
    assert tried >= 15


def test_a_payload_goes_twice_when_its_first_target_cannot_wait():
    """`x` alone arrives at 110. With `y` it arrives at 1120, and `c` runs from 2110, when `b` ends."""
    ops = [Op("a", 100, device=0), Op("b", 2000, device=1), Op("c", 100, device=1)]
    edges = [Edge("a", "b", 10, "x"), Edge("a", "c", 10, "x"), Edge("a", "c", 1000, "y")]
    assert solved(Graph(ops, edges), Hardware(link=Link(1)), 2, "latency") == (2210, 2210)


@OBJECTIVES
@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 5])
def test_with_times_from_nanoseconds_to_seconds_the_bound_stays_valid_and_close(seed, objective):
    graph, hardware, devices = tiny_case(seed)
    ops = [replace(op, duration_ns=op.duration_ns * 100_003 if at % 2 else at) for at, op in enumerate(graph.ops)]
    case = Graph(ops, graph.edges), hardware, devices, objective
    value_ns, bound_ns = solved(*case)
    assert 0.9999 * value_ns <= bound_ns <= best_value(*case) <= value_ns


@pytest.mark.parametrize(("spare", "period_ns"), [(0, 200), (-1, 300)])
def test_memory_is_kept_to_the_byte(spare, period_ns):
    """The best split puts `a` and `b` together, which is over by far less than a solver's tolerance."""
    ops = [Op("a", 100, weight_bytes=2**35), Op("b", 100, weight_bytes=2**35 + 1), Op("c", 200)]
    hardware, start = Hardware(memory_bytes=2**36 + 1 + spare), Mapping(range(3), [0, 1, 1])
    assert solved(Graph(ops, []), hardware, 2, "throughput", start) == (period_ns, period_ns)


@pytest.mark.parametrize(
    ("ops", "hardware", "named"),
    [
        ([Op("a", 1, device=0), Op("b", 1, device=1)], Hardware(memory_bytes=9), "pins and the missing links"),
        ([Op(name, 1, weight_bytes=6) for name in "ab"], Hardware(memory_bytes=9), "the missing links and memory"),
        (
            [Op(name, 1, weight_bytes=6, group="g") for name in "ab"],
            Hardware(memory_bytes=9, link=Link(1)),
            "groups and memory",
        ),
        ([Op(name, 1, weight_bytes=6) for name in "abc"], Hardware(memory_bytes=9, link=Link(1)), "memory"),
    ],
)
def test_an_impossible_problem_names_just_the_limits_that_clash(ops, hardware, named):
    problem = problem_of(Graph(ops, [Edge("a", "b")]), hardware, 2, "latency")
    reason = map_devices(problem, None, Budget(work=1)).impossible
    assert reason.startswith(f"no mapping onto 2 devices satisfies {named}; ")


def test_of_twin_devices_only_the_first_may_take_the_longest_op():
    model = Assignment(problem_of(Graph([Op("a", 1), Op("b", 2)], []), Hardware(), 3, "latency"))
    model.model.minimise(model.on_device[0][0])
    assert minimise(model.model.lp, Budget(work=100)).optimal
    model.model.add(model.on_device[1][0] <= 0)
    assert minimise(model.model.lp, Budget(work=100)).infeasible


def test_exchanges_balance_150_ops_from_one_device_and_repeat():
    graph, hardware = layered(150)
    first, again = (solved(graph, hardware, 3, "throughput", Mapping(range(150), [0] * 150), 1500) for _ in range(2))
    assert first == again
    assert first[0] < 1.15 * sum(op.duration_ns for op in graph.ops) / 3


def test_windows_improve_on_one_device_and_the_whole_model_bounds_it():
    graph, hardware = layered(26)
    work_ns = sum(op.duration_ns for op in graph.ops)
    value_ns, bound_ns = solved(graph, hardware, 2, "latency", Mapping(range(26), [0] * 26), 1200)
    assert work_ns / 2 <= bound_ns <= value_ns < work_ns


@OBJECTIVES
def test_cbc_agrees_with_brute_force(objective):
    graph, hardware, devices = tiny_case(3)
    problem = replace(
        problem_of(graph, hardware, devices, objective), request=Request(objective=objective, solver="cbc")
    )
    proposal = map_devices(problem, None, Budget(work=5000))
    value_ns = value_of(graph, hardware, proposal.mapping.to_plan(problem), objective)
    assert value_ns == proposal.bound_ns == best_value(graph, hardware, devices, objective)


def test_a_graph_that_is_too_large_is_refused():
    with pytest.raises(MethodUnavailableError, match="up to 300 ops for latency, and the graph has 301"):
        map_devices(problem_of(*layered(301), 2, "latency"), None, Budget(work=10))
