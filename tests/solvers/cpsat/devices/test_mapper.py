"""What CP-SAT's mapper does beyond the suite that it shares with the MILP one."""

import pytest
from brute_force_devices import best_value, problem_of, tiny_case, tiny_optimum, value_of

from streamplan import Edge, Graph, Hardware, Op
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.models.hardware import Link
from streamplan.solvers.cpsat.devices import latency_search, throughput_search
from streamplan.solvers.cpsat.devices.mapper import map_devices

SEEDS = [*range(30), 67, 76, 83, 86]  # those after the range have no plan


def test_serves_one_reader_of_a_payload_ahead_of_another():
    """`c` gets the small tensor at 110, and runs until 2110. By then `b` has it again, with the large one."""
    ops = [Op("a", 100, device=0), Op("b", 100, device=1), Op("c", 2000, device=1)]
    edges = [Edge("a", "b", 10, "small"), Edge("a", "c", 10, "small"), Edge("a", "b", 1000, "large")]
    case = Graph(ops, edges), Hardware(link=Link(1)), 2, "latency"
    assert best_value(*case) == 2210
    problem = problem_of(*case)
    proposal = map_devices(problem, None, Budget(work=20_000))
    assert value_of(*case[:2], proposal.mapping.to_plan(problem), "latency") == proposal.bound_ns == 2210


@pytest.mark.parametrize("limit", ["MAX_EXACT_PAIRS", "MAX_LINK_INTERVALS", "MAX_SMALL_OPS"])
def test_the_models_for_larger_graphs_never_bound_above_the_optimum(monkeypatch, limit):
    monkeypatch.setattr(latency_search, limit, 0)
    met = 0
    for seed in SEEDS:
        if (optimum := tiny_optimum(seed, "latency")) is not None:
            bound_ns = map_devices(problem_of(*tiny_case(seed), "latency"), None, Budget(work=5000)).bound_ns
            assert bound_ns <= optimum
            met += bound_ns == optimum
    assert met > len(SEEDS) / 2


def test_neighbourhoods_alone_spread_a_chain_and_repeat(monkeypatch):
    """Twelve ops of 1000 on four devices: the two in the middle also receive and send 100."""
    monkeypatch.setattr(throughput_search, "MAX_SMALL_CHOICES", 0)
    monkeypatch.setattr(throughput_search, "MAX_CHOICES", 0)
    graph = Graph([Op(f"op{at}", 1000) for at in range(12)], [Edge(f"op{at}", f"op{at + 1}", 100) for at in range(11)])
    hardware = Hardware(link=Link(1, overlap=False))
    problem = problem_of(graph, hardware, 4, "throughput")
    first, second = (
        map_devices(problem, Mapping(range(12), [0] * 12), Budget(work=600, target_ns=3200)).mapping for _ in range(2)
    )
    assert value_of(graph, hardware, first.to_plan(problem), "throughput") == 3200
    assert first.device == second.device


@pytest.mark.parametrize(
    ("ops", "hardware", "words"),
    [
        ([Op("a", 1, device=0, group=1), Op("b", 1, device=1, group=1)], Hardware(link=Link(1)), "pins and demands"),
        ([Op("a", 1, device=0), Op("b", 1, device=1)], Hardware(), "have no link"),
        ([Op("a", 1, weight_bytes=11), Op("b", 1)], Hardware(memory_bytes=10, link=Link(1)), "add memory or devices"),
        ([Op("a", 1, weight_bytes=6), Op("b", 1, weight_bytes=6)], Hardware(memory_bytes=10), "add memory or a link"),
    ],
)
def test_names_what_clashes(ops, hardware, words):
    problem = problem_of(Graph(ops, [Edge("a", "b")]), hardware, 2, "latency")
    assert words in map_devices(problem, None, Budget(work=1000)).impossible
