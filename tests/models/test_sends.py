"""Transfers share ports, switches and network cards, and take turns to be launched."""

import random
from collections import Counter
from dataclasses import replace
from fractions import Fraction
from itertools import permutations

import pytest

from streamplan import Channel, Edge, Graph, Hardware, Link, Op, load_hardware
from streamplan.formats.hardware_json import hardware_from_json, hardware_to_json
from streamplan.models.channels import bytes_per_ns, wire_ns
from streamplan.models.checker import check_plan
from streamplan.models.errors import InputError
from streamplan.models.plan import Plan, Stream, Transfer


def exchange(hardware, sends, objective="latency"):
    """Simulate sends of (sender, receiver, bytes, ready time). Each has an op of its own at both ends."""
    ops, edges, streams = [], [], []
    for at, (sender, receiver, size, ready_ns) in enumerate(sends):
        ops += [Op(f"out{at}", ready_ns), Op(f"in{at}", 0)]
        edges.append(Edge(f"out{at}", f"in{at}", size))
        streams += [Stream((f"out{at}",), sender), Stream((f"in{at}",), receiver)]
    transfers = [Transfer(a, b, ((f"out{at}", f"in{at}"),)) for at, (a, b, _, _) in enumerate(sends)]
    plan = Plan(tuple(streams), transfers=tuple(transfers))
    verdict = check_plan(Graph(ops, edges), hardware, plan, capacity="windows", objective=objective)
    assert verdict, verdict.reason
    return verdict


def arrivals(hardware, sends):
    return list(exchange(hardware, sends).timeline.finish_ns[2 * len(sends) :])


def test_a_port_serialises_bytes_and_not_latencies():
    hardware = Hardware(link=Link(10, 500), channels=[Channel("port", 10)])
    assert arrivals(hardware, [(0, to, 1000, 0) for to in (1, 2, 3)]) == [600, 700, 800]
    assert arrivals(hardware, [(by, 0, 1000, 0) for by in (1, 2, 3)]) == [600, 700, 800]
    assert arrivals(hardware, [(0, 1, 1000, 0), (1, 0, 1000, 0)]) == [600, 600]


def test_slower_links_run_side_by_side_until_the_port_is_full():
    hardware = Hardware(link=Link(0.1), channels=[Channel("port", 0.3)])
    assert arrivals(hardware, [(0, to, 10, 0) for to in (1, 2, 3, 4)]) == [100, 100, 100, 200]


def test_a_sender_launches_one_send_at_a_time_in_the_order_of_readiness():
    hardware = Hardware(link=Link(10, 500, launch_ns=40))
    assert arrivals(hardware, [(0, 1, 100, 5), (0, 2, 100, 0), (3, 2, 100, 0)]) == [590, 550, 550]


def test_a_switch_limits_only_what_leaves_or_enters_its_group():
    hardware = Hardware(link=Link(10), channels=[Channel("switch", 5, groups=[[0, 1]])])
    sends = [(0, 2, 1000, 0), (1, 3, 1000, 0), (0, 1, 1000, 0), (2, 3, 1000, 0), (3, 0, 1000, 0)]
    assert arrivals(hardware, sends) == [200, 400, 100, 100, 200]


def test_the_network_and_the_port_of_a_server_do_not_hold_each_other_up():
    hardware = load_hardware("cuda-h100-2x8")
    assert [hardware.node_of(device) for device in (0, 7, 8, 15)] == [0, 0, 1, 1]
    near, far, second = arrivals(hardware, [(0, to, 360_000_000, 0) for to in (1, 8, 9)])
    assert [round(time_ns / 1e6) for time_ns in (near, far, second)] == [1, 10, 20]


def test_the_period_counts_channels_and_launches():
    sends = [(0, to, 1000, 0) for to in (1, 2, 3)]
    assert exchange(Hardware(link=Link(10), channels=[Channel("port", 20)]), sends, "throughput").period_ns == 150
    assert exchange(Hardware(link=Link(100, launch_ns=70)), sends, "throughput").period_ns == 210


def random_case(seed):
    rng = random.Random(seed)

    def link():
        return Link(rng.choice([1, 2, 0.7, 5]), rng.choice([0, 3, 9]), rng.random() < 0.6, True, rng.choice([0, 0, 4]))

    channels = [
        Channel("port", rng.choice([1, 2.1, 4]), not_within=rng.choice([[], [[0, 1]]])),
        Channel("switch", rng.choice([1.4, 3]), [[0, 1], [2, 3]], only_within=rng.choice([[], [[0, 1, 2, 3]]])),
    ]
    pairs = list(permutations(range(5), 2))
    hardware = Hardware(link=link(), links={ends: link() for ends in rng.sample(pairs, 6)}, channels=channels)
    return hardware, [(*rng.choice(pairs), rng.choice([0, 5, 12, 30]), rng.randrange(30)) for _ in range(14)]


def stepped_arrivals(hardware, sends):
    """Apply the manual's rule a nanosecond at a time."""
    links = [hardware.link_between(a, b) for a, b, _, _ in sends]
    gates = [hardware.gates_between(a, b) if size else [] for a, b, size, _ in sends]
    wires = [wire_ns(send[2], link.bandwidth_gb_s) for send, link in zip(sends, links, strict=True)]
    launched, flows, arrived, busy, now = {}, {}, {}, Counter(), 0
    while len(arrived) < len(sends):
        for at, (a, b, _, ready_ns) in enumerate(sends):
            ahead = [other for other in range(at) if sends[other][:2] == (a, b) and links[at].exclusive]
            if at not in launched and ready_ns <= now and all(arrived.get(other, now + 1) <= now for other in ahead):
                launched[at] = now
                if links[at].launch_ns:
                    launched[at] = busy[a] = max(now, busy[a]) + links[at].launch_ns
                if not gates[at]:
                    arrived[at] = launched[at] + wires[at] + links[at].latency_ns
        for since, at in sorted((since, at) for at, since in launched.items() if at not in arrived):
            flowing = [other for other in flows if flows[other] > now] + [at]
            if since <= now and all(
                sum(bytes_per_ns(links[other].bandwidth_gb_s) for other in flowing if gate in gates[other])
                <= bytes_per_ns(gate.bandwidth_gb_s)
                for gate in gates[at]
            ):
                flows[at], arrived[at] = now + wires[at], now + wires[at] + links[at].latency_ns
        now += 1
    return [arrived[at] for at in range(len(sends))]


def test_the_simulator_agrees_with_the_rule_applied_step_by_step():
    for seed in range(120):
        hardware, sends = random_case(seed)
        assert arrivals(hardware, sends) == stepped_arrivals(hardware, sends), seed


def test_no_device_sends_or_receives_faster_than_its_port_in_any_window():
    for seed in range(150):
        hardware, sends = random_case(seed)
        hardware = replace(hardware, channels=[Channel("port", 2.1)])
        rates = {}
        for (a, b, size, _), arrival_ns in zip(sends, arrivals(hardware, sends), strict=True):
            link = hardware.link_between(a, b)
            time_ns, end_ns = wire_ns(size, link.bandwidth_gb_s), arrival_ns - link.latency_ns
            for now in range(end_ns - time_ns, end_ns):
                for key in (("out", a, now), ("in", b, now)):
                    rates[key] = rates.get(key, 0) + Fraction(size, time_ns)
        assert 0 < max(rates.values()) <= Fraction("2.1")


@pytest.mark.parametrize("name", ["cuda-a100", "cuda-h100", "ascend-910b", "ascend-910-9392"])
def test_all_to_all_among_sixteen_chips_runs_at_the_rate_of_a_port(name):
    hardware = replace(load_hardware(name), stream_overhead_ns=0)
    sends = [(a, b, 10**8, 0) for a, b in permutations(range(16), 2)]
    port_ns = 15 * 10**8 / hardware.channels[0].bandwidth_gb_s
    assert port_ns <= max(arrivals(hardware, sends)) <= 1.5 * port_ns


def test_channels_and_launches_survive_a_file():
    hardware = replace(random_case(3)[0], devices_per_node=2, link=Link(1, launch_ns=7))
    assert hardware_from_json(hardware_to_json(hardware), "x") == hardware
    assert hardware_to_json(Hardware(link=Link(1)))["link"].keys().isdisjoint({"launch_us"})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"groups": [[0, 1], [1]]}, "names device 1 twice"),
        ({"not_within": [[]]}, "empty list"),
        ({"groups": [[4]]}, "device_count is 4"),
        ({"name": "port"}, "two channels are named"),
    ],
)
def test_a_bad_channel_is_refused_by_name(fields, message):
    channels = [{"name": "port", "bandwidth_gb_s": 1}, {"name": "card", "bandwidth_gb_s": 1} | fields]
    with pytest.raises(InputError, match=message):
        hardware_from_json({"device_count": 4, "channels": channels}, "x")
