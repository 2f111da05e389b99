"""Rebalancing pays where it should, is declined where it should be, and agrees with brute force."""

import json
import random
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path

import pytest

import streamplan as sp
from streamplan.heuristics.mapping import rebalance_search
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.checker import check_plan

PAIR = sp.Hardware(link=sp.Link(1, 100))


def running(graph, devices, hardware=PAIR, objective="throughput", **options):
    request = sp.Request(objective=objective, **{"streams": 1} | options)
    problem = MappingProblem.of(graph, hardware, request, range(max(devices) + 1))
    return replace(Mapping(range(problem.size), devices).to_plan(problem), hardware=hardware, request=request)


def chain(*durations_us, **fields):
    ops = [
        sp.Op(name, 1000 * us, weight_bytes=9000, state_bytes=900)
        for name, us in zip("abcd", durations_us, strict=False)
    ]
    ops = [replace(op, **fields.get(op.name, {})) for op in ops]
    return sp.Graph(ops, [sp.Edge(a.name, b.name, 10) for a, b in pairwise(ops)])


def rebalanced(graph, devices=(0, 0, 1, 1), hardware=PAIR, **options):
    return sp.rebalance(graph, running(graph, devices, hardware), work_limit=300, **options)


def test_one_move_evens_out_a_pipeline():
    """6+3 | 1+2 becomes 6 | 3+1+2. Moving 9900 bytes takes 10 us, which 4 items at 3 us each win back."""
    outcome = rebalanced(chain(6, 3, 1, 2))
    assert (outcome.ratio, outcome.before_ns, outcome.after_ns) == (3, 9000, 6000)
    assert (outcome.moves, outcome.moved_bytes) == ((sp.Move("b", 0, 1),), 9900)
    assert (outcome.moving_ns, outcome.payback_items) == (10_000, 4)
    assert sp.check(outcome.graph, outcome.plan).period_ns == 6000


@pytest.mark.parametrize(
    ("graph", "options", "reason"),
    [
        (chain(2, 1, 1, 1), {}, "in balance"),
        (chain(6, 3, 1, 2), {"threshold": 3}, "in balance"),
        (chain(6, 3, 1, 2), {"max_moved_bytes": 9899}, "moves 9900 bytes"),
        (chain(9, 0, 1, 2), {}, "no faster"),
        (chain(6, 3, 1, 2, a={"group": 1}, b={"group": 1}), {}, "no faster"),
        (chain(6, 3, 1, 2, a={"device": 0}, b={"device": 0}), {}, "no faster"),
        (chain(6, 3, 3, 3), {"hardware": replace(PAIR, memory_bytes=19_800), "threshold": 1}, "20 B over its memory"),
    ],
)
def test_it_is_declined_with_the_reason(graph, options, reason):
    outcome = rebalanced(graph, **options)
    assert reason in outcome.reason
    assert (outcome.moves, outcome.after_ns, outcome.payback_items) == ((), outcome.before_ns, None)
    assert [stream.ops for stream in outcome.plan.streams] == [("a", "b"), ("c", "d")]


@pytest.mark.parametrize(("sharer", "moved"), [("d", 9900), ("a", 9950)])
def test_a_tied_weight_moves_only_to_a_device_that_lacks_it(sharer, moved):
    tied = {"weights": {"w": 50}}
    assert rebalanced(chain(6, 3, 1, 2, b=tied, **{sharer: tied})).moved_bytes == moved


def test_a_measured_duration_is_that_on_the_ops_own_device():
    hardware = replace(PAIR, devices={1: sp.Device(speed=2)})
    outcome = rebalanced(chain(2, 2, 2, 2), hardware=hardware, durations={"c": 3000})
    assert ([use.busy_ns for use in outcome.usage_before], outcome.graph.ops[2].duration_ns) == ([4000, 4000], 6000)


def test_the_new_plan_uses_the_streams_that_the_old_one_was_allowed():
    graph = sp.Graph([sp.Op(name, 4000, {"aic": 1}, weight_bytes=5) for name in "abcd"])
    plan = running(graph, [0, 0, 0, 1], replace(PAIR, resources={"aic": 2}), "latency", streams=2)
    outcome = sp.rebalance(graph, plan, work_limit=300)
    assert (outcome.before_ns, outcome.after_ns, outcome.moved_bytes) == (12_000, 4000, 5)
    assert sp.check(outcome.graph, outcome.plan).streams == 2


@pytest.mark.filterwarnings("ignore:.*live activations")
@pytest.mark.parametrize("objective", ["latency", "throughput"])
@pytest.mark.parametrize("enumerated", [5000, 1])
@pytest.mark.parametrize("seed", range(6))
def test_no_mapping_within_the_cap_is_faster(seed, enumerated, objective, monkeypatch):
    monkeypatch.setattr(rebalance_search, "MAX_ENUMERATED", enumerated)
    rng = random.Random(seed)
    ops = [sp.Op(f"o{at}", rng.randint(1, 9) * 1000, weight_bytes=rng.randint(1, 9)) for at in range(5)]
    edges = [sp.Edge(a.name, b.name, rng.randint(0, 900)) for a, b in pairwise(ops) if rng.random() < 0.6]
    graph, home, cap = sp.Graph(ops, edges), [0, 0, 0, 1, 2], rng.randint(3, 20)
    hardware = sp.Hardware(link=sp.Link(1, 0, overlap=seed % 2 == 0), memory_bytes=27, devices={2: sp.Device(2)})
    plan = running(graph, home, hardware, objective, ignore_activations=True)
    problem = MappingProblem.of(graph, hardware, plan.request, range(3))
    start = check_plan(graph, hardware, plan).timeline.start_ns
    values = []
    for place in product(range(3), repeat=5):
        if sum(op.weight_bytes for op, old, new in zip(ops, home, place, strict=True) if old != new) <= cap:
            other = Mapping(sorted(range(5), key=start.__getitem__), place).to_plan(problem)
            if verdict := check_plan(graph, hardware, other, objective=objective):
                values.append(verdict.period_ns or verdict.makespan_ns)
    outcome = sp.rebalance(graph, plan, threshold=1, max_moved_bytes=cap, work_limit=100)
    assert (outcome.after_ns, outcome.moved_bytes <= cap) == (min(values), True)


def test_the_command_reads_a_table_and_writes_a_plan_that_checks(cli):
    graph = chain(2, 2, 1, 2)
    sp.save(graph, "g.json")
    sp.save(running(graph, [0, 0, 1, 1]), "p.json")
    Path("d.csv").write_text("Monday\nName;Duration (ms)\na;0,006\nb;0,003\n", "utf-16")
    words = ["rebalance", "g.json", "p.json", "-o", "new.json"]
    ran = cli(*words, "--durations", "d.csv", "--graph-output", "new-g.json")
    assert "after 4 items" in ran.stdout
    assert "warning" not in ran.stderr
    assert "period 6 us" in cli("check", "new-g.json", "new.json").stdout
    assert json.loads(cli(*words, "--json").stdout)["proposed"] is False
    assert sp.load_plan("new.json") == sp.load_plan("p.json")
    Path("d.csv").write_text("name,duration_us\nzz,1\n")
    assert 'line 2: the graph has no op "zz"' in cli(*words, "--durations", "d.csv").stderr
