"""An invalid plan's verdict names its culprit."""

import re
from dataclasses import replace
from itertools import combinations, pairwise

import networkx as nx
import pytest
from hand_plans import graph, op, plan
from random_plans import random_case

from streamplan.formats.graph_json import graph_from_json
from streamplan.formats.hardware_json import hardware_from_json
from streamplan.formats.plan_json import plan_from_json
from streamplan.models.checker import check_plan
from streamplan.models.hardware import Device, Hardware, Link

CHIP = Hardware(resources={"aic": 4}, link=Link(1))
AB = graph("ab", "ab")
SEND = (0, 1, "ab")


def reason(a_graph, a_plan, hardware=CHIP, **promises):
    verdict = check_plan(a_graph, hardware, a_plan, **promises)
    assert not verdict
    return verdict.reason


@pytest.mark.parametrize(
    ("a_graph", "a_plan", "culprit"),
    [
        (AB, plan("a"), 'no stream runs "b"'),
        (AB, plan("ab b"), '"b" is on stream 0 and again on 1'),
        (AB, plan("abx"), '"x", which is not in the graph'),
        (AB, plan("a b"), 'edge "a" -> "b" is left unordered: no event'),
        (AB, plan("ba"), 'edge "a" -> "b" is left unordered: stream 0 runs them the other way'),
        (AB, plan("ab", "ab"), "both ends on stream 0"),
        (AB, plan("a | b", "ab", [SEND]), "joins two devices"),
        (AB, plan("a | b"), 'no transfer carries "a" -> "b"'),
        (AB, plan("a | b", sends=[SEND, SEND]), 'transfer 1 carries "a" -> "b"'),
        (AB, plan("a | b", sends=[SEND, (0, 1, "")]), "transfer 1 carries no edge"),
        (AB, plan("ab", core_limits={"a": {"aic": 1}}), '"a" has no mode'),
        (graph("abcde"), plan("ab cd e", "bc da"), 'deadlock: each of "a" -> "b" -> "c" -> "d" -> "a" waits'),
        (graph([op("a", 10, 5)]), plan("a"), '"a" demands 5 of pool "aic", but device 0 has 4'),
        (graph([op("a", device=1)]), plan("a"), "pinned to device 1"),
        (graph([op(n, group="g") for n in "ab"]), plan("a | b"), 'group "g" has "a" and "b"'),
        (graph([op(n, stream="s") for n in "ab"]), plan("a b"), 'label "s" has "a" and "b"'),
        (graph([op(n, stream=n) for n in "ab"]), plan("ab"), 'two labels, "a" and "b"'),
        (graph([op(n, collective=True) for n in "ab"]), plan("a b"), 'edge "a" -> "b" is left unordered'),
    ],
)
def test_the_reason_names_the_culprit(a_graph, a_plan, culprit):
    assert culprit in reason(a_graph, a_plan)


def test_an_edge_may_be_ordered_through_a_third_stream():
    assert check_plan(graph("abc", "ac"), CHIP, plan("a b c", "ab bc"))


def test_the_order_of_an_exclusive_link_can_deadlock():
    chain, sends = graph("abcd", "ab bc cd"), plan("ac | bd", sends=[(0, 1, "cd"), (1, 0, "bc"), SEND])
    assert 'transfer 0 -> transfer 2 -> "b"' in reason(chain, sends)
    assert check_plan(chain, replace(CHIP, link=Link(1, exclusive=False)), sends)


@pytest.mark.parametrize(
    ("enough", "short", "culprit"),
    [
        ({"max_streams": 2}, {"max_streams": 1}, "2 streams"),
        ({"max_events": 1}, {"max_events": 0}, "1 events"),
        ({"memory_bytes": 106}, {"memory_bytes": 105}, "106 bytes"),
        ({"device_count": 2}, {"device_count": 1}, "uses device 1"),
        ({"devices": {1: Device(memory_bytes=103)}}, {"devices": {1: Device(memory_bytes=102)}}, "device 1 has 103"),
        ({"link": Link(1)}, {"link": Link()}, "needs a link with a bandwidth"),
    ],
)
def test_a_limit_may_be_reached_but_not_passed(enough, short, culprit):
    tied = graph([op(name, weight_bytes=1, state_bytes=2, weights={"w": 100}) for name in "abc"], "ab bc")
    spread = plan("a b | c", "ab", [(0, 1, "bc")])
    assert check_plan(tied, replace(CHIP, **enough), spread)
    assert culprit in reason(tied, spread, replace(CHIP, **short))


def test_an_overflow_names_its_pool_window_and_ops():
    ops = graph([op("a", 9000, 3), op("w", 2000), op("b", 10, 2)])
    assert reason(ops, plan("a wb"), capacity="windows") == (
        'pool "aic" of device 0 overflows from 2 us to 9 us: "a", "b" demand 5 of 4, so "b" queues'
    )


def test_strict_capacity_does_not_trust_durations():
    ops = graph([op("a", 10, 3), op("w", 10), op("b", 10, 2)])
    assert check_plan(ops, CHIP, plan("a wb"), capacity="windows")
    assert 'nothing orders "a", "b", which demand 5 of 4' in reason(ops, plan("a wb"), capacity="strict")
    assert check_plan(ops, CHIP, plan("a wb", "ab"), capacity="strict")


def overflows_by_brute_force(a_graph, hardware, a_plan):
    """Whether any set of mutually unordered ops of one device exceeds a pool. Links must not be exclusive."""
    order = nx.DiGraph([(event.record, event.wait) for event in a_plan.events])
    order.add_nodes_from(a_graph.index)
    order.add_edges_from(pair for stream in a_plan.streams for pair in pairwise(stream.ops))
    order.add_edges_from((a, b) for send in a_plan.transfers for a, _ in send.edges for _, b in send.edges)
    unordered = nx.complement(nx.transitive_closure_dag(order).to_undirected())
    device = {name: stream.device for stream in a_plan.streams for name in stream.ops}
    ways = {item.name: item.modes_on(hardware.resources)[0] for item in a_graph.ops}
    return any(
        sum(ways[name][1].get(pool, 0) for name in names if ways[name][0]) > size
        for names in nx.enumerate_all_cliques(unordered)
        if all(device[a] == device[b] for a, b in combinations(names, 2))
        for pool, size in hardware.resources.items()
    )


def test_strict_capacity_agrees_with_brute_force():
    answers = []
    for seed in range(300):
        graph_json, hardware_json, plan_json, _ = random_case(seed, broken=False)
        a_graph = graph_from_json(graph_json, "graph")
        hardware = replace(hardware_from_json(hardware_json, "hardware"), link=Link(1, exclusive=False), links={})
        a_plan = replace(plan_from_json(plan_json, "plan"), core_limits={})
        assert check_plan(a_graph, hardware, a_plan), seed
        verdict = check_plan(a_graph, hardware, a_plan, capacity="strict")
        assert verdict.valid != overflows_by_brute_force(a_graph, hardware, a_plan), seed
        if verdict:
            assert verdict.queued_ns == 0
        else:
            wanted, size = re.search(r"demand (\d+) of (\d+)", verdict.reason).groups()
            assert int(wanted) > int(size)
        answers.append(verdict.valid)
    assert 30 < sum(answers) < 270


def test_fixed_order_wants_the_graph_order_and_exactly_the_derived_events():
    fan = graph("abcd", "ac ad bc bd")
    assert check_plan(fan, CHIP, plan("ab cd", "bc"), order="fixed")
    assert '"b" before "a"' in reason(fan, plan("ba cd", "ac"), order="fixed")
    assert 'drop the event "a" -> "c"' in reason(fan, plan("ab cd", "ac bc"), order="fixed")


def test_fixed_order_keeps_an_event_that_others_imply():
    crossing = graph("abcd", "ad bc")
    assert check_plan(crossing, CHIP, plan("ab cd", "bc"))
    assert 'add the event "a" -> "d"' in reason(crossing, plan("ab cd", "bc"), order="fixed")
