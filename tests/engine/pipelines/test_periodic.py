"""Repeating plans, against hand calculations and against the simulator on long unrollings."""

import random
from dataclasses import replace
from fractions import Fraction

import networkx as nx
import pytest

import streamplan
from streamplan import Hardware
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.periodic import timing
from streamplan.heuristics.periodic.recurrence import Arc, Recurrence
from streamplan.models.pipeline import Buffer, Flow, Pipeline, Stage
from streamplan.pipelines.periodic import plan_pipeline

MS = 10**6


def planned(pipeline):
    return plan_pipeline(pipeline, Budget(work=400))


def three_stages(items, depth, **more):
    stages = Stage("load", 10 * MS), Stage("compute", 5 * MS), Stage("store", 3 * MS)
    buffers = Buffer("load", ["compute"], depth), Buffer("compute", ["store"], depth)
    return Pipeline(stages, buffers=buffers, iterations=items, **more)


@pytest.mark.parametrize("items", [1, 2, 3, 7, 1000, 10**6])
@pytest.mark.parametrize(
    ("depth", "in_flight", "each", "once"), [(2, 1, 18, 0), (1, None, 15, 3), (2, None, 10, 8), (3, None, 10, 8)]
)
def test_stages_of_10_5_and_3_take_the_hand_worked_times_and_are_proved(items, depth, in_flight, each, once):
    found = planned(three_stages(items, depth, in_flight=in_flight))
    assert (found.period_ns, found.makespan_ns, found.status) == (each * MS, (each * items + once) * MS, "optimal")
    assert found.first_latency_ns == 18 * MS


def test_the_general_solver_proves_the_same_on_the_unrolled_graph():
    graph, plan = planned(three_stages(6, 1)).unrolled()
    solved = streamplan.solve(graph, capacity="strict", work_limit=100).result
    assert (solved.makespan_ns, solved.status) == (plan.result.makespan_ns, plan.result.status) == (93 * MS, "optimal")


def test_a_million_iterations_simulate_no_more_ops_than_a_thousand(monkeypatch):
    sizes, replay = [], timing.replay
    monkeypatch.setattr(timing, "replay", lambda execution: sizes.append(execution.op_count) or replay(execution))
    for items in (1000, 10**6):
        planned(three_stages(items, 2))
    assert sizes[0] == sizes[1] < 50 and len(sizes) == 2


def test_a_backlog_that_builds_over_thousands_of_items_is_counted():
    """The producer gains 1 ns an item until the buffer is full. An item then waits out two others."""
    pipeline = Pipeline([Stage("a", 10_000), Stage("b", 10_001)], buffers=[Buffer("a", ["b"], 3)])
    assert planned(replace(pipeline, iterations=5001)).worst_latency_ns == 20_001 + 5000
    assert planned(replace(pipeline, iterations=10**9)).worst_latency_ns == 3 * 10_001


def test_stages_that_share_a_unit_are_interleaved_across_items():
    """In item order the unit would idle through `far`, for a period of 20."""
    stages = Stage("send", 5, "nic"), Stage("far", 10), Stage("receive", 5, "nic")
    found = planned(Pipeline(stages, [Flow("send", "far"), Flow("far", "receive")]))
    assert (found.period_ns, found.period_bound_ns) == (10, 10)


def test_three_stages_take_turns_on_a_pool_of_two():
    stages = [Stage(name, 10, demand={"core": 1}) for name in "abc"]
    found = planned(Pipeline(stages, hardware=Hardware(resources={"core": 2})))
    assert (found.period_ns, found.bottleneck) == (15, 'pool "core"')
    assert streamplan.check(*found.unrolled(9), capacity="strict")


def test_a_dependency_between_iterations_is_the_longest_cycle():
    found = planned(Pipeline([Stage("a", 7), Stage("b", 8), Stage("c", 6)], [Flow(*"ab"), Flow(*"bc"), Flow(*"ca", 2)]))
    assert (found.period_ns, found.cycle_bound_ns) == (Fraction(21, 2), Fraction(21, 2))
    assert found.bottleneck == 'the cycle "a" -> "b" -> "c" -> "a"'


def test_workers_divide_a_stages_time():
    found = planned(Pipeline([Stage("cut", 2), Stage("decode", 9, workers=3)], [Flow("cut", "decode")], iterations=100))
    assert (found.period_ns, found.makespan_ns) == (3, 2 + 34 * 9)


def test_latency_counts_from_arrival_and_grows_under_overload():
    calm, flooded = (planned(three_stages(1000, 2, arrival_ns=ms * MS)) for ms in (12, 9))
    assert (calm.period_ns, calm.worst_latency_ns, calm.bottleneck) == (12 * MS, 18 * MS, "the arrivals")
    assert calm.makespan_ns == (999 * 12 + 18) * MS
    assert (flooded.worst_latency_ns, flooded.bottleneck) == ((18 + 999) * MS, 'unit "load"')


def random_pipeline(seed):
    rng = random.Random(seed)
    stages = []
    for at in range(rng.randint(1, 5)):
        unit = rng.choice([None, None, "u", "v"])
        demand = {"p": rng.randint(1, 3)} if rng.random() < 0.4 else {}
        workers = 1 if unit else rng.choice([1, 1, 1, 2, 3])
        stages.append(Stage(f"s{at}", rng.choice([0, *range(1, 12)]), unit, demand, workers))
    pairs = [(a.name, b.name) for at, a in enumerate(stages) for b in stages[at + 1 :]]
    flows = [Flow(a, b, rng.choice([0, 0, 0, 1])) for a, b in pairs if rng.random() < 0.3]
    flows += [Flow(b, a, rng.randint(1, 3)) for a, b in pairs if rng.random() < 0.1]
    costs = [rng.choice([0, 1, 2]) for _ in range(3)] if rng.random() < 0.5 else [0, 0, 0]
    return Pipeline(
        stages,
        flows,
        [Buffer(a, [b], rng.randint(1, 3)) for a, b in pairs if rng.random() < 0.3],
        iterations=rng.randint(1, 90),
        in_flight=rng.choice([None, None, 1, 2, 4]),
        arrival_ns=rng.choice([None, None, rng.randint(1, 25)]),
        hardware=Hardware("h", {"p": 3}, *costs),
    )


@pytest.mark.parametrize("seed", range(60))
def test_random_pipelines_agree_with_long_simulated_unrollings(seed):
    pipeline = random_pipeline(seed)
    found = planned(pipeline)
    graph, plan = found.unrolled()
    verdict = streamplan.check(graph, plan, capacity="strict")
    assert found.makespan_ns == verdict.makespan_ns >= found.makespan_bound_ns
    if pipeline.arrival_ns:
        ends = zip(graph.ops, verdict.timeline.finish_ns, strict=True)
        late = (ns - int(op.name.partition("#")[2]) * pipeline.arrival_ns for op, ns in ends if op.name[0] == "s")
        assert found.worst_latency_ns == max(late)
    shorter, longer = (found.unrolled(items)[1].result.makespan_ns for items in (180, 360))
    assert Fraction(longer - shorter, 180) == found.period_ns >= found.period_bound_ns


@pytest.mark.parametrize("seed", range(12))
def test_no_plan_of_the_general_solver_beats_the_bound(seed):
    found = planned(replace(random_pipeline(100 + seed), iterations=3))
    capacity = ("queue", "strict")[seed % 2]
    solved = streamplan.solve(found.unrolled()[0], streams=16, capacity=capacity, work_limit=60)
    assert solved.result.makespan_ns >= found.makespan_bound_ns


@pytest.mark.parametrize("seed", range(100))
def test_the_longest_cycle_is_the_longest_of_all_simple_cycles(seed):
    rng = random.Random(seed)
    size = rng.randint(1, 6)
    pairs = {(rng.randrange(size), at) for at in range(size) for _ in range(rng.randint(1, 3))}
    arcs = {(a, b): Arc(a, b, rng.randint(a >= b, 3), rng.randint(0, 9)) for a, b in sorted(pairs)}
    loops = [[arcs[ends] for ends in zip(c, c[1:] + c[:1], strict=True)] for c in nx.simple_cycles(nx.DiGraph(pairs))]
    longest = max(Fraction(sum(a.weight_ns for a in loop), sum(a.distance for a in loop)) for loop in loops)
    assert Recurrence(size, arcs.values()).longest_cycle.period_ns == longest
