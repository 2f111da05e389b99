"""Solving for a target that takes stages, against every plan that the target obeys."""

import random
from itertools import product

import pytest

import streamplan
from streamplan import Device, Edge, Graph, Hardware, Link, Op
from streamplan.driver.scoreboard import Scoreboard
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.mapping.stages.units import stage_change, units_of
from streamplan.models.checker import check_plan
from streamplan.models.targets import TARGETS

NOTES = {"modules": {"tensors": {}, "no_split": [], "input_readers": []}}


def random_case(rng):
    scopes = ["embed", *(f"layers.{at}" for at in range(3) for _ in range(3)), "head"]
    tied = rng.random() < 0.5
    ops = [
        Op(f"{scope}/op{at}", rng.choice([0, 10, 40, 90]), weights={"tied" if tied and at in (0, 10) else f"w{at}": 10})
        for at, scope in enumerate(scopes)
    ]
    edges = [
        Edge(ops[source].name, op.name, 5 * (source % 4), "out")
        for at, op in enumerate(ops[1:], 1)
        for source in sorted({rng.randrange(max(0, at - 2), at), rng.choice([at - 1, rng.randrange(at)])})
    ]
    hardware = Hardware(
        "chip",
        {},
        link=Link(
            1,
            rng.choice([0, 20]),
            overlap=rng.random() < 0.5,
            exclusive=rng.random() < 0.5,
            launch_ns=rng.choice([0, 7]),
        ),
        memory_bytes=rng.choice([None, 40, 50, 80]),
        device_count=3,
        devices={rng.randrange(3): Device(speed=2)} if rng.random() < 0.5 else {},
        kernel_gap_ns=rng.choice([0, 3]),
        launch_ns=rng.choice([0, 0, 30]),
    )
    return Graph(ops, edges, meta=NOTES), hardware


def best_obeyed_ns(graph, hardware, target, objective):
    units, problem = units_of(graph, target), MappingProblem.of(graph, hardware, streamplan.Request(), range(3))
    values = []
    for place in product(range(3), repeat=len(units)):
        device = {op: at for unit, at in zip(units, place, strict=True) for op in unit.ops}
        plan = Mapping(range(problem.size), [device[op.name] for op in problem.ops]).to_plan(problem)
        if stage_change(graph, units, TARGETS[target].stages, plan) is None and (
            verdict := check_plan(graph, hardware, plan, objective=objective)
        ):
            values.append(verdict.value_ns)
    return min(values, default=None)


@pytest.mark.filterwarnings("ignore:device . peaks")
@pytest.mark.parametrize("objective", ["latency", "throughput"])
@pytest.mark.parametrize("target", ["vllm", "pipelining", "device-map"])
def test_plans_are_obeyed_and_claims_hold_against_brute_force(target, objective, monkeypatch):
    claims, claim = [], Scoreboard.claim_bound
    monkeypatch.setattr(
        Scoreboard,
        "claim_bound",
        lambda board, cell, ns: (claims.append(ns), claim(board, cell, ns)),
    )
    proved = 0
    for seed in range(15 if target == "vllm" else 4):
        graph, hardware = random_case(random.Random(seed))
        best_ns = best_obeyed_ns(graph, hardware, target, objective)
        claims.clear()
        try:
            plan = streamplan.solve(
                graph, hardware, target=target, devices=3, objective=objective, ignore_activations=True, work_limit=5
            )
        except streamplan.NoPlanError as error:
            assert best_ns is None or (target == "device-map" and error.result.status == "unknown"), seed
            continue
        assert stage_change(graph, units_of(graph, target), TARGETS[target].stages, plan) is None
        assert max(claims) <= best_ns <= plan.result.value_ns, seed
        proved += plan.result.status == "optimal"
    assert proved or target != "vllm"


def test_stages_make_room_for_activations():
    """The first layer's large activation leaves its device room for one layer only."""
    names = [f"layers.{layer}/{op}" for layer in range(4) for op in "ab"]
    edges = [Edge(names[at], names[at + 1], 150 if at == 0 else 1) for at in range(7)]
    graph = Graph([Op(name, 1000, weight_bytes=50) for name in names], edges)
    hardware = Hardware("chip", {}, link=Link(1), memory_bytes=320)
    plan = streamplan.solve(graph, hardware, target="vllm", devices="1-2", objective="throughput", work_limit=5)
    assert [len(stream.ops) for stream in plan.streams] == [2, 6]
    assert [row.status for row in plan.result.sweep] == ["infeasible", "feasible"]


def test_our_stages_beat_even_ones_where_the_head_weighs_much():
    graph = streamplan.load_graph("zoo:llama-7b", dims={"layers": 8}, hardware="cuda-a100")
    head = streamplan.Op("head/second", 3 * graph.ops[-1].duration_ns, weight_bytes=10**9)
    graph = Graph([*graph.ops, head], [*graph.edges, Edge(graph.ops[-1].name, head.name)], hardware=graph.hardware)
    rows = streamplan.compare(graph, target="vllm", devices=2, objective="throughput", work_limit=5)
    assert rows["auto"].status == "optimal" and rows["even-layers"].period_ns > 1.1 * rows["auto"].period_ns
