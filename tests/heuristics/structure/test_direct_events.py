from dataclasses import replace
from itertools import product

import pytest
from random_graphs import random_case

import streamplan
from streamplan import Edge, Event, Graph, Hardware, Op, Plan, Stream
from streamplan.heuristics.structure.direct_events import with_direct_events

CHIP = Hardware("chip", {"aic": 1}, event_wait_ns=400)
THROUGH_A_THIRD = Plan(tuple(Stream((name,)) for name in "abc"), (Event("a", "b"), Event("b", "c")))


def triangle(**demand):
    return Graph([Op("a", 1000), Op("b", 1000), Op("c", 1000, demand)], [Edge(*pair) for pair in ("ab", "bc", "ac")])


def test_an_edge_that_is_ordered_through_a_third_stream_costs_a_wait():
    plan = with_direct_events(triangle(), CHIP, THROUGH_A_THIRD, "windows")
    assert set(plan.events) == {*THROUGH_A_THIRD.events, Event("a", "c")}
    assert [streamplan.check(triangle(), one, CHIP).makespan_ns for one in (THROUGH_A_THIRD, plan)] == [3800, 4200]


@pytest.mark.parametrize(("capacity", "queued_ns", "events"), [("queue", 400, 3), ("windows", 0, 4)])
def test_an_op_that_the_new_wait_would_leave_queueing_waits_under_windows(capacity, queued_ns, events):
    graph = triangle(aic=1)
    graph = replace(graph, ops=(*graph.ops, Op("idle", 3800), Op("late", 1000, {"aic": 1})))
    plan = replace(THROUGH_A_THIRD, streams=(*THROUGH_A_THIRD.streams, Stream(("idle", "late"))))
    assert streamplan.check(graph, plan, CHIP, capacity="windows")
    verdict = streamplan.check(graph, with_direct_events(graph, CHIP, plan, capacity), CHIP)
    assert (verdict.queued_ns, verdict.events) == (queued_ns, events)


def test_a_plan_that_is_not_valid_is_left_for_the_checker():
    plan = replace(THROUGH_A_THIRD, events=())
    assert with_direct_events(triangle(), CHIP, plan, "windows") is plan


@pytest.mark.parametrize(("seed", "capacity"), list(product(range(6), ["windows", "queue", "strict"])))
def test_a_plan_for_torchair_covers_each_edge_with_an_event_between_its_own_two_streams(seed, capacity):
    graph, hardware = random_case(seed, 30, density=0.15)
    plan = streamplan.solve(graph, hardware, method="greedy", streams=4, capacity=capacity, target="torchair")
    assert streamplan.check(graph, plan).makespan_ns == plan.result.makespan_ns
    place = {name: (lane, at) for lane, stream in enumerate(plan.streams) for at, name in enumerate(stream.ops)}
    events = [(place[event.record], place[event.wait]) for event in plan.events]

    def covering(source, target):
        between = ((record, wait) for record, wait in events if (record[0], wait[0]) == (source[0], target[0]))
        return sum(record >= source and wait <= target for record, wait in between)

    edges = [(place[edge.source], place[edge.target]) for edge in graph.edges]
    assert all(covering(source, target) for source, target in edges if source[0] != target[0])
    assert all(covering(*event) == 1 for event in events)
