"""Solves under users' constraints: against brute force, at size, and through what rebuilds or exports a graph."""

import random
from dataclasses import replace

import pytest
from brute_force import keeps
from constrained_cases import METHODS, judged, with_constraints_met_by
from random_graphs import fork_join, random_graph, random_hardware

import streamplan as sp
from streamplan import Constraint, Edge, Graph, Hardware, InputError, Link, NoPlanError, Op, Plan, Stream
from streamplan.models.checker import check_plan
from streamplan.models.constraints import KINDS

ON_ONE_DEVICE = [kind for kind in KINDS if "device" not in kind]
CHIP = Hardware("chip", {"aic": 4}, 150, 400, link=Link(1, 300))
FOUR = [Op(name, 2000) for name in "abcd"]


def solve(graph, hardware=CHIP, **options):
    return sp.solve(graph, hardware, **{"work_limit": 300, "workers": 1, "noise": 0, **options})


def failure(graph, hardware=CHIP, **options):
    with pytest.raises(NoPlanError) as caught:
        solve(graph, hardware, **options)
    return caught.value.result


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_agrees_with_brute_force(kind, method):
    for seed in range(2):
        standings = judged(1000 + 2 * METHODS.index(method) + seed, kind, method)
        assert set(standings) <= {("optimal", "best"), ("infeasible", "none exists")}


@pytest.mark.parametrize("rules", [("gap",), ("slowdown",), ("host", "syncs"), ("sharing", "slowdown")])
def test_claims_stay_true_under_the_further_execution_rules(rules):
    for seed, kind in enumerate(["deadline", "no_overlap", "order"]):
        assert judged(2000 + seed, kind, rules=rules, work_limit=200)


@pytest.mark.parametrize("method", ["greedy", "search"])
@pytest.mark.parametrize(
    "options", [{}, {"capacity": "strict"}, {"capacity": "queue"}, {"order": "fixed"}, {"devices": 3, "streams": 1}]
)
def test_the_heuristics_keep_constraints_on_hundreds_of_ops(method, options):
    rng, options = random.Random(5), {"streams": 4, **options}
    graph, hardware = random_graph(rng, 200, density=0.015), random_hardware(rng, link=Link(1, 300))
    witness = solve(graph, hardware, method="greedy", **options)
    kinds = ["same_device", "different_devices", "same_stream", "deadline"] if "devices" in options else ON_ONE_DEVICE
    timeline = check_plan(graph, hardware, witness).timeline
    tied = with_constraints_met_by(graph, witness, timeline, 12, 0, kinds, slack=1.25)
    plan = solve(tied, hardware, method=method, work_limit=500, **options)
    timeline = check_plan(graph, hardware, plan).timeline
    assert all(keeps(one, graph, plan, timeline) for one in tied.constraints)


def test_a_conflict_is_narrowed_to_the_constraints_at_fault():
    constraints = [
        Constraint("no_overlap", ["c", "d"]),
        Constraint("same_stream", ["a", "b"]),
        Constraint("deadline", ["d"], 9000),
        Constraint("different_streams", ["a", "c"]),
        Constraint("same_stream", ["b", "c"]),
    ]
    result = failure(Graph(FOUR, constraints=constraints))
    assert (result.status, result.conflict) == ("infeasible", (1, 3, 4))
    assert 'and constraints[4] (same_stream ["b", "c"]) conflict: ' in result.reason


@pytest.mark.parametrize("method", METHODS)
def test_a_conflict_that_only_a_solver_sees_is_narrowed_too(method):
    constraints = [Constraint("order", ["c", "d"]), Constraint("same_stream", ["a", "b"])]
    graph = Graph(FOUR, constraints=[*constraints, Constraint("deadline", ["a", "b"], 3999)])
    assert failure(graph, method=method, streams=3).conflict == (1, 2)


def test_constraints_are_not_blamed_for_what_the_labels_rule_out():
    ops = [replace(op, stream=op.name) for op in FOUR]
    result = failure(Graph(ops, constraints=[Constraint("order", ["a", "b"])]), streams=2)
    assert (result.status, result.conflict) == ("infeasible", ())
    assert "labels" in result.reason


def test_an_odd_ring_of_different_streams_needs_three_on_a_graph_of_any_size():
    names = [f"b{block}.0" for block in range(5)]
    ring = [Constraint("different_streams", [names[at - 1], names[at]]) for at in range(5)]
    plan = solve(replace(fork_join(20, blocks=10), constraints=ring), method="greedy", streams="2,3")
    assert [row.status == "infeasible" for row in plan.result.sweep] == [True, False]


def test_a_deadline_holds_in_real_time_where_overlap_slows_ops_down():
    ops = [Op("urgent", 2000), *(Op(f"other{at}", 6000) for at in range(3))]
    graph = Graph(ops, constraints=[Constraint("deadline", ["urgent"], 2900)])
    hardware = replace(CHIP, overlap_slowdown=0.2)
    for method in ("auto", "cpsat"):
        plan = solve(graph, hardware, method=method, streams=4, work_limit=1500)
        assert plan.result.streams > 1
        assert check_plan(graph, hardware, plan).timeline.finish_ns[0] <= 2900


@pytest.mark.parametrize("method", ["milp", "cpsat"])
@pytest.mark.parametrize("options", [{}, {"order": "fixed"}, {"devices": 2}])
def test_the_open_model_holds_the_constraints(method, options):
    constraints = [
        Constraint("order", ["a", "c"] if "order" in options else ["c", "a"]),
        Constraint("no_overlap", ["a", "b"]),
        Constraint("deadline", ["b"], 4000 if "order" in options else 2000),
        Constraint("different_streams", ["a", "d"]),
    ]
    graph, streams = Graph(FOUR, constraints=constraints), 1 if "devices" in options else 3
    best = solve(graph, method="cpsat", streams=streams, work_limit=2000, **options).result
    model = sp.formulate(graph, CHIP, method=method, streams=streams, work_limit=2000, **options)
    assert (best.status, model.solve().result.makespan_ns) == ("optimal", best.makespan_ns)


@pytest.mark.parametrize("method", ["auto", "milp"])
def test_kept_streams_get_the_events_that_constraints_need(method):
    graph = Graph(FOUR, constraints=[Constraint("no_overlap", ["a", "c"]), Constraint("deadline", ["c"], 2000)])
    plan = solve(graph, method=method, keep_streams=Plan([Stream(["a", "b"]), Stream(["c", "d"])]))
    assert [(event.record, event.wait) for event in plan.events] == [("c", "a")]


def test_fusing_leaves_constrained_ops_whole():
    graph = sp.load_graph("zoo:resnet50")
    fused = solve(graph, None, method="greedy", fuse=True, streams=2).graph
    members = next(op.meta["members"] for op in fused.ops if op.type == "Fused")
    tied = replace(graph, constraints=[Constraint("same_stream", members[:2])])
    assert solve(tied, None, method="greedy", fuse=True, streams=2).graph.constraints == tied.constraints


@pytest.mark.parametrize(
    ("options", "message"),
    [({"split_tensors": True}, "--split-tensors"), ({"objective": "throughput"}, "plan for latency")],
)
def test_a_request_that_cannot_keep_a_constraint_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        solve(Graph(FOUR, constraints=[Constraint("deadline", ["a"], 9000)]), devices=2, **options)


def test_no_export_takes_a_plan_that_breaks_a_constraint(tmp_path):
    graph = Graph(FOUR, [Edge("a", "b")], hardware=CHIP, constraints=[Constraint("deadline", ["d"], 2000)])
    with pytest.raises(sp.InvalidPlanError, match="deadline"):
        sp.export(graph, Plan([Stream(list("abcd"))]), "launch-list", tmp_path / "launches.json")
