"""The greedy device mapper and the mapping search."""

import random
from dataclasses import replace
from itertools import permutations, product, starmap

import pytest

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import NEVER
from streamplan.heuristics.mapping import greedy, search
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.mapping.solution import MappingSolution
from streamplan.models.checker import check_plan
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Device, Hardware, Link
from streamplan.models.op import Mode, Op
from streamplan.models.request import Request

both_objectives = pytest.mark.parametrize("objective", ["latency", "throughput"])
both_mappers = pytest.mark.parametrize("mapper", [greedy, search])


class Case:
    def __init__(self, graph, hardware, devices, objective="latency"):
        self.graph, self.hardware, self.objective = graph, hardware, objective
        self.problem = MappingProblem.of(graph, hardware, Request(objective=objective), range(devices))

    def value(self, mapping):
        assert self.problem.fits(mapping.device)
        verdict = check_plan(self.graph, self.hardware, mapping.to_plan(self.problem), objective=self.objective)
        assert verdict
        return verdict.makespan_ns if self.objective == "latency" else verdict.period_ns

    def run(self, mapper, start=None, work=20, **options):
        return mapper.map_devices(self.problem, start, Budget(work=work, **options)).mapping


def random_case(seed, size, objective):
    """Groups, pins, modes, tied weights, parallel edges, unequal devices, and links of every kind or none."""
    rng = random.Random(seed)
    devices, plain = rng.randint(2, 3 if size < 7 else 5), seed % 4 == 0

    def link():
        rate = rng.choice([1, 0.7, 23.456789012345678, 1 / 3])
        return Link(rate, rng.choice([0, 300]), not plain and rng.random() < 0.7, rng.random() < 0.5)

    ops = [
        Op(
            f"op{at}",
            rng.choice([0, *range(500, 6000, 700)]),
            {"aic": 4},
            [Mode(7000, {"aic": 2})] if rng.random() < 0.7 else [],
            device=rng.randrange(devices) if rng.random() < 0.1 else None,
            group=rng.choice("gh") if rng.random() < 0.2 else None,
            weight_bytes=rng.choice([0, 10, 30]),
            weights={rng.choice("vw"): 20} if rng.random() < 0.3 else {},
        )
        for at in range(size)
    ]
    edges = []
    for first in range(size):
        sizes = {tensor: rng.choice([0, 7, 700, 2100]) for tensor in ("x", "y", None)}
        for second in range(first + 1, size):
            if rng.random() < 3 / size:
                tensors = rng.sample(list(sizes), 1 if plain else rng.choice([1, 1, 2, 3]))
                edges += [Edge(f"op{first}", f"op{second}", sizes[tensor], tensor) for tensor in tensors]
    rng.shuffle(ops)
    hardware = Hardware(
        resources={"aic": 4},
        memory_bytes=rng.choice([None, 40 + 16 * size // devices]),
        link=link(),
        links={ends: link() if rng.random() < 0.85 else Link() for ends in permutations(range(devices), 2)},
        devices={1: Device(speed=rng.choice([0.7, 1.5]), resources=rng.choice([{}, {"aic": 2}]))},
    )
    return Case(Graph(ops, edges), hardware, devices, objective)


def fitting(problem):
    return [list(places) for places in product(problem.devices, repeat=problem.size) if problem.fits(places)]


def layered(size, width=4):
    rng = random.Random(size)
    ops = [Op(f"op{at}", rng.randint(1000, 9000)) for at in range(size)]
    sources = [{max(0, at - width), rng.randrange(max(0, at - 3 * width), at)} for at in range(1, size)]
    return Graph(ops, [Edge(f"op{a}", f"op{b}", 1500, "out") for b, row in enumerate(sources, 1) for a in sorted(row)])


@both_objectives
def test_every_state_of_the_search_has_the_value_that_the_simulator_gives(objective):
    compared = 0
    for seed in range(120):
        case = random_case(seed, 3 + seed % 18, objective)
        if not all(case.problem.allowed):
            continue
        solution = MappingSolution(case.problem, seed)
        greedy.build(solution, Budget(work=5))
        if solution.best_ns == NEVER:
            continue
        solution.set(solution.best_order, solution.best_device)
        for _ in range(4):
            solution.anneal(0.1, 3000.0, 0.5)
            state = Mapping(solution.state.order.tolist(), solution.state.device[solution.units.of].tolist())
            assert case.value(state) == solution.value_ns, seed
        assert case.value(solution.best()) == solution.best_ns, seed
        compared += 1
    assert compared > 60


@both_objectives
def test_greedy_finds_a_mapping_of_a_tiny_graph_exactly_if_one_fits(objective):
    outcomes = set()
    for seed in range(120):
        case = random_case(seed, 5, objective)
        mapping = case.run(greedy)
        assert (mapping is not None) == bool(fitting(case.problem)), seed
        assert mapping is None or case.problem.fits(mapping.device)
        outcomes.add(mapping is None)
    assert outcomes == {True, False}


@both_objectives
def test_search_from_the_worst_start_matches_brute_force(objective):
    for seed in range(25):
        case = random_case(seed, 4, objective)
        before = case.problem.before
        orders = [o for o in permutations(range(4)) if all(set(before[op]) <= set(o[:at]) for at, op in enumerate(o))]
        orders = orders if objective == "latency" else orders[:1]
        if mappings := sorted(starmap(Mapping, product(orders, fitting(case.problem))), key=case.value):
            best_ns = case.value(mappings[0])
            assert case.value(case.run(search, mappings[-1], 100, target_ns=best_ns)) == best_ns, seed


@both_objectives
def test_search_improves_on_greedy_and_repeats_under_a_work_limit(objective):
    case = Case(layered(200), Hardware(link=Link(1, 500, overlap=False)), 4, objective)
    first, second = (case.run(search, work=150, seed=3) for _ in range(2))
    assert case.value(first) < case.value(case.run(greedy))
    assert (first.order, first.device) == (second.order, second.device)


@both_objectives
def test_annealing_alone_spreads_a_graph_that_starts_on_one_device(objective):
    case = Case(layered(100), Hardware(link=Link(10)), 4, objective)
    solution = MappingSolution(case.problem, 0)
    solution.set(solution.best_order, solution.best_device)
    serial_ns = solution.best_ns
    search.improve(solution, Budget(work=100))
    assert case.value(solution.best()) <= 1.05 * case.value(case.run(greedy)) < 0.7 * serial_ns


def test_search_keeps_a_start_whose_fused_send_it_cannot_beat():
    ops = [Op("a", 10, device=0), Op("b", 10, device=0), Op("c", 10, device=1), Op("free", 1)]
    case = Case(Graph(ops, [Edge("a", "c", 1), Edge("b", "c", 1)]), Hardware(link=Link(1, 1000)), 2)
    start = Mapping([3, 0, 1, 2], [0, 0, 1, 0], [(1, [0, 1])])
    assert case.value(case.run(search, start)) <= case.value(start) == 1033


@pytest.mark.parametrize(("exclusive", "expected_ns"), [(False, 10 + 60 + 200), (True, 10 + 120 + 200)])
def test_greedy_lets_transfers_take_turns_on_an_exclusive_link(exclusive, expected_ns):
    ops = [Op("a", 10), Op("b", 200), Op("c", 200)]
    edges = [Edge("a", target, 60, tensor) for target in "bc" for tensor in "xy"]
    hardware = Hardware(link=Link(1, exclusive=True)) if exclusive else Hardware(link=Link(2, exclusive=False))
    case = Case(Graph(ops, edges), hardware, 2)
    assert case.value(case.run(greedy)) == expected_ns


def test_greedy_sends_a_payload_once_to_a_device():
    ops = [Op("a", 10), *(Op(f"b{at}", 100) for at in range(9))]
    case = Case(Graph(ops, [Edge("a", op.name, 300, "out") for op in ops[1:]]), Hardware(link=Link(1)), 2)
    assert case.value(case.run(greedy)) == 10 + 600


@both_objectives
def test_greedy_leaves_room_for_a_large_weight_that_comes_last(objective):
    ops = [*(Op(f"small{at}", 100, weight_bytes=25) for at in range(4)), Op("large", 1, weight_bytes=100)]
    graph = Graph(ops, [Edge(op.name, "large") for op in ops[:4]])
    case = Case(graph, Hardware(memory_bytes=100, link=Link(1)), 2, objective)
    assert case.value(case.run(greedy)) == (401 if objective == "latency" else 400)


def test_greedy_packs_what_first_fit_cannot():
    ops = [Op(f"op{at}", 10, weight_bytes=size) for at, size in enumerate([4, 4, 3, 3, 3, 3])]
    case = Case(Graph(ops), Hardware(memory_bytes=10), 2)
    assert case.value(case.run(greedy)) == 30


@both_objectives
def test_greedy_still_spreads_the_work_when_memory_is_nearly_full(objective):
    graph = Graph([Op(f"op{at}", 100 if at < 20 else 1, weight_bytes=10) for at in range(40)])
    case = Case(graph, Hardware(memory_bytes=200), 2, objective)
    assert case.value(case.run(greedy)) == 1010


@both_objectives
@both_mappers
@pytest.mark.parametrize(("size", "devices"), [(0, 2), (1, 2), (6, 1), (6, 3)])
def test_no_budget_and_trivial_problems_still_give_a_mapping(objective, mapper, size, devices):
    graph = Graph([replace(op, duration_ns=0) for op in layered(6).ops[:size]])
    case = Case(graph, Hardware(link=Link(1)), devices, objective)
    assert case.value(case.run(mapper, work=0)) == 0
