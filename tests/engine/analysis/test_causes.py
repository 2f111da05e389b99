"""Explanations under the gap, the host and overlap still add up, and name each as a cause."""

import pytest
from hand_plans import graph, op, plan
from playbacks import random_playbacks
from random_graphs import some_rules, with_rules

import streamplan
from streamplan import Hardware
from streamplan.models.checker import check_plan


def test_the_critical_path_and_the_ladder_add_up_under_any_rules():
    causes = set()
    for seed, playback in enumerate(random_playbacks(40)):
        ruled, hardware = with_rules(playback.graph, playback.hardware, some_rules(seed), seed)
        if verdict := check_plan(ruled, hardware, playback.plan):
            found = streamplan.explain(ruled, playback.plan, hardware, resolve=False)
            parts = found.critical_path.parts
            assert sum(part.time_ns for part in parts) == verdict.makespan_ns == found.account.rungs[-1].value_ns
            assert all(part.time_ns > 0 for part in parts)
            assert all(floor.floor_ns <= verdict.makespan_ns for floor in found.floors)
            causes |= {part.cause for part in parts}
    assert {"gaps", "host", "sharing"} <= causes


@pytest.mark.parametrize(
    ("fields", "limit", "parts"),
    [
        ({"kernel_gap_ns": 3}, "chain", {"data": 30, "gaps": 6}),
        ({"kernel_gap_ns": 3, "launch_ns": 50}, "host", {"host": 150, "data": 10}),
    ],
)
def test_a_chain_is_explained_by_its_gaps_or_its_host(fields, limit, parts):
    found = streamplan.explain(graph([op(name, 10) for name in "abc"], "ab bc"), plan("abc"), Hardware(**fields))
    assert {part.cause: part.time_ns for part in found.critical_path.parts} == parts
    assert (found.limit.kind, found.account.net_gain_ns) == (limit, 0)
