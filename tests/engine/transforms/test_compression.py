import random
from dataclasses import replace

import pytest

from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.checker import check_plan
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Device, Hardware, Link
from streamplan.models.op import Op
from streamplan.models.request import Request
from streamplan.transforms.compression.variants import compressed_variants

LINKED = Hardware(link=Link(1, 1000))


def value_ns(graph, device_of, hardware, objective):
    problem = MappingProblem.of(graph, hardware, Request(), range(3))
    number = {op.name: at for at, op in enumerate(problem.ops)}
    mapping = Mapping([number[name] for name in device_of], [device_of[op.name] for op in problem.ops])
    verdict = check_plan(graph, hardware, mapping.to_plan(problem), objective=objective)
    assert verdict
    return verdict.period_ns if objective == "throughput" else verdict.makespan_ns


def variants(graph, device_of, hardware=LINKED, objective="latency", codec_gb_s=10):
    request = Request(objective=objective, compression=4, codec_gb_s=codec_gb_s)
    return list(compressed_variants(graph, hardware, request, device_of))


def test_a_payload_is_encoded_once_and_decoded_once_on_each_receiver():
    graph = Graph([Op(name, 10) for name in "abcde"], [Edge("a", name, 100_000, "t") for name in "bcde"])
    derived = variants(graph, {"a": 0, "b": 0, "d": 1, "c": 1, "e": 2})[0]
    assert list(derived.device_of) == ["a", "a#encode0", "b", "a#decode1", "d", "c", "a#decode2", "e"]
    crossing = [e for e in derived.graph.edges if derived.device_of[e.source] != derived.device_of[e.target]]
    assert [edge.size_bytes for edge in crossing] == [25_000, 25_000]
    assert Edge("a", "b", 100_000, "t") in derived.graph.edges


def test_a_transfer_that_compute_hides_stays_plain_in_the_first_candidate():
    """Only a -> b is critical: 10 + 26,000 + 2 x 10,000 + 500,000 + 10 ns."""
    ops = [Op("a", 10), Op("b", 500_000), Op("c", 10), Op("d", 10)]
    graph = Graph(ops, [Edge("a", "b", 100_000), Edge("c", "d", 100_000)])
    first = variants(graph, {"a": 0, "c": 0, "b": 1, "d": 1})[0]
    assert value_ns(first.graph, first.device_of, LINKED, "latency") == 546_020


def test_nothing_is_offered_without_leave_or_where_compute_sets_the_period():
    graph, device_of = Graph([Op("a", 200_000), Op("b", 10)], [Edge("a", "b", 100_000)]), {"a": 0, "b": 1}
    assert variants(graph, device_of)
    assert not variants(graph, device_of, objective="throughput")
    assert not list(compressed_variants(graph, LINKED, Request(), device_of))


@pytest.mark.parametrize("objective", ["latency", "throughput"])
@pytest.mark.parametrize("link", [Link(1, 1000), Link(1, 0, exclusive=False, overlap=False)])
def test_candidates_are_valid_keep_the_order_and_the_first_gains(objective, link):
    hardware, offered = replace(LINKED, link=link, devices={1: Device(speed=0.5)}), 0
    names = [f"n{at}{end}" for at in range(4) for end in ("", "#encode0", "#decode1")]
    for seed in range(40):
        rng = random.Random(seed)
        edges = [
            Edge(first, second, *rng.choice([(0, None), (30_000, None), (90_000, "t")]))
            for at, first in enumerate(names)
            for second in names[at + 1 :]
            if rng.random() < 0.2
        ]
        graph = Graph([Op(name, rng.randrange(30_000)) for name in rng.sample(names, len(names))], edges)
        device_of = {name: rng.randrange(3) for name in names}
        values = []
        for derived in variants(graph, device_of, hardware, objective):
            assert [item for item in derived.device_of.items() if item[0] in names] == list(device_of.items())
            assert [derived.graph.ops[at].name for at in derived.graph.order] == list(derived.device_of)
            values.append(value_ns(*derived, hardware, objective))
        if values:
            offered += 1
            assert values[0] < value_ns(graph, device_of, hardware, objective)
    assert offered >= 20
