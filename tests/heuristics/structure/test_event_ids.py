from itertools import combinations, pairwise

import networkx as nx
import pytest
from hand_plans import plan
from random_graphs import fork_join, random_case

import streamplan
from streamplan.heuristics.structure import event_ids
from streamplan.heuristics.structure.event_ids import with_event_ids


@pytest.fixture(autouse=True, params=["plain", "compiled"])
def _loop(request, monkeypatch):
    if request.param == "compiled":
        monkeypatch.setattr(event_ids, "COMPILED_OPS", 0)


def test_an_id_is_reused_only_after_its_wait_is_over_for_both_ends_of_the_new_event():
    reused = 0
    for seed in range(30):
        solved = streamplan.solve(*random_case(seed, 40), method="greedy", streams=4, work_limit=20)
        previous = {second: first for stream in solved.streams for first, second in pairwise(stream.ops)}
        order = nx.DiGraph([*((a, b) for b, a in previous.items()), *((e.record, e.wait) for e in solved.events)])

        def is_over(old, new, order=order, previous=previous):
            return new.wait in previous and all(
                nx.has_path(order, old.wait, op) for op in (new.record, previous[new.wait])
            )

        for first, second in combinations(solved.events, 2):
            if first.id == second.id:
                assert is_over(first, second) or is_over(second, first)
                reused += 1
    assert reused > 50


def test_a_long_chain_of_blocks_needs_few_ids():
    solved = streamplan.solve(fork_join(2, blocks=50), streamplan.Hardware(), streams=2, work_limit=50)
    assert len(solved.events) >= 99
    assert len({event.id for event in solved.events}) <= 2


def test_a_producer_that_runs_ahead_needs_an_id_for_each_event():
    assert [event.id for event in with_event_ids(plan("abc def", "ad be cf")).events] == [0, 1, 2]
