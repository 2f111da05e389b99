from dataclasses import replace
from itertools import pairwise

import networkx as nx
import pytest
from hand_plans import plan
from toy_model import valid_cases

from streamplan.models.errors import InvalidPlanError
from streamplan.models.hardware import Hardware, Link
from streamplan.running.segments import Segmentation


def cuts(a_plan):
    return sorted("".join(segment.ops) for segment in Segmentation(a_plan).segments)


def test_a_stream_is_cut_after_a_record_and_before_a_wait():
    assert cuts(plan("abcde xy", "bx ye")) == ["ab", "cd", "e", "xy"]


def test_repeated_and_implied_events_make_no_cut():
    assert cuts(plan("abc xyz", "bx bx ay az")) == ["ab", "c", "xyz"]
    assert cuts(plan("ab m xy", "bm mx ay")) == ["ab", "m", "xy"]


def test_a_fused_send_cuts_only_after_its_last_producer_and_before_its_first_consumer():
    found = Segmentation(plan("abc | wxy", sends=[(0, 1, "ax by")])).segments
    assert {"".join(s.ops): (s.sends, s.receives) for s in found} == {
        "ab": ((0,), ()),
        "c": ((), ()),
        "w": ((), ()),
        "xy": ((), (0,)),
    }


def test_an_exclusive_link_keeps_the_listed_order_and_another_does_not_hold_a_send_back():
    listed = plan("a b | x y", sends=[(0, 1, "by"), (0, 1, "ax")])
    assert Segmentation(listed).channels == ((0, 1),)
    free = replace(listed, hardware=Hardware(link=Link(1, exclusive=False)))
    assert sorted(Segmentation(free).channels) == [(0,), (1,)]


def test_a_listed_order_that_would_deadlock_is_not_imposed():
    assert (2, 0) in Segmentation(plan("ab | xy", sends=[(0, 1, "by"), (1, 0, "xb"), (0, 1, "ax")])).channels


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        (plan("ab cd", "bc da"), "cycle"),
        (plan("ab ca"), "twice"),
        (plan("a b", "az"), "on no stream"),
        (plan("a | b", "ab"), "two devices"),
    ],
)
def test_a_plan_that_cannot_run_is_refused(broken, words):
    with pytest.raises(InvalidPlanError, match=words):
        Segmentation(broken)


def test_segments_order_ops_exactly_as_the_plan_does():
    for _, a_plan in valid_cases(300):
        cutting = Segmentation(a_plan)
        common = [pair for channel in cutting.channels for pair in pairwise(channel)]
        common += [pair for stream in a_plan.streams for pair in pairwise(stream.ops)]
        wanted = [(event.record, event.wait) for event in a_plan.events]
        wanted += [step for at, t in enumerate(a_plan.transfers) for a, b in t.edges for step in ((a, at), (at, b))]
        found = cutting.segments
        got = [(found[other].ops[-1], s.ops[0]) for s in found for other in s.waits]
        got += [(at, s.ops[0]) for s in found for at in s.receives] + [(s.ops[-1], at) for s in found for at in s.sends]
        first, second = (set(nx.transitive_closure_dag(nx.DiGraph(common + some)).edges) for some in (wanted, got))
        assert first == second
        for at, one in enumerate(found):
            for other, another in enumerate(found):
                ordered = (one.ops[-1], another.ops[0]) in first
                assert cutting.precedes(at, other) == ordered
                assert at < other or not ordered
