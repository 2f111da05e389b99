"""The bound from joins counts links and pools, and no plan beats it."""

import random
from itertools import product

import pytest
from brute_force_devices import best_value, problem_of, shared_case

from streamplan import Edge, Graph, Hardware, Link, Op
from streamplan.heuristics.mapping.joins import joins_bound_ns
from streamplan.models.channels import Channel
from streamplan.models.checker import check_plan
from streamplan.models.plan import Event, Plan, Stream, Transfer


def fan_in(durations, sizes, demands):
    ops = [Op(str(at), ns, {"sm": demand}) for at, (ns, demand) in enumerate(zip(durations, demands, strict=True))]
    return Graph([*ops, Op("sum", 10)], [Edge(str(at), "sum", size) for at, size in enumerate(sizes)])


def best_ns(graph, hardware, devices):
    """Try every device for each input, with a stream of its own."""
    names, times = [op.name for op in graph.ops[:-1]], []
    for place in product(range(devices), repeat=len(names)):
        homes = list(zip(names, place, strict=True))
        plan = Plan(
            (Stream(("sum",)), *(Stream((name,), device) for name, device in homes)),
            events=tuple(Event(name, "sum") for name, device in homes if not device),
            transfers=tuple(Transfer(device, 0, ((name, "sum"),)) for name, device in homes if device),
        )
        verdict = check_plan(graph, hardware, plan)
        assert verdict, verdict.reason
        times.append(verdict.makespan_ns)
    return min(times)


@pytest.mark.parametrize(
    ("size", "demand", "channels", "expected"),
    [(50, 4, [], 1070), (50, 4, [Channel("port", 1)], 1150), (9000, 4, [], 4000), (50, 1, [], 1000)],
    ids=["a link", "a port", "one device", "side by side"],
)
def test_four_shards_pay_for_a_link_or_for_sharing_a_device(size, demand, channels, expected):
    hardware = Hardware(resources={"sm": 4}, link=Link(1, 20), channels=channels)
    graph = fan_in([1000] * 4, [size] * 4, [demand] * 4)
    assert joins_bound_ns(problem_of(graph, hardware, 4, "latency")) == expected + 10


@pytest.mark.parametrize("seed", range(30))
def test_no_placing_of_a_joins_inputs_on_streams_and_devices_beats_the_bound(seed):
    rng = random.Random(seed)
    graph = fan_in(*([rng.randint(least, most) for _ in range(3)] for least, most in ((700, 900), (1, 900), (1, 4))))
    hardware = Hardware(
        resources={"sm": 4},
        link=Link(2, rng.randint(0, 99), launch_ns=rng.randint(0, 30)),
        channels=[Channel("port", rng.choice([1, 3]))][: seed % 2],
        kernel_gap_ns=seed % 3 * 40,
    )
    assert joins_bound_ns(problem_of(graph, hardware, 3, "latency")) <= best_ns(graph, hardware, 3)


@pytest.mark.parametrize("seed", [1, 3, 5])
def test_the_bound_holds_against_brute_force(seed):
    case = shared_case(seed)
    assert joins_bound_ns(problem_of(*case, "latency")) <= best_value(*case, "latency")
