"""Nothing waits for a streamless op: in the checker, in every planner and in every bound."""

import random
from dataclasses import replace

import pytest
from brute_force import best_makespan_ns
from hand_plans import plan

import streamplan
from streamplan import Edge, Graph, Hardware, Link, Op
from streamplan.models.checker import check_plan

CHIP = Hardware(resources={"aic": 2}, event_latency_ns=3000, event_wait_ns=1000)
FORK = Graph(
    [Op("x", 0, streamless=True), Op("v", 0, streamless=True), Op("a", 10_000), Op("b", 10_000)],
    [Edge("x", "v"), Edge("v", "a"), Edge("v", "b")],
)


def changed(graph, name, **fields):
    return replace(graph, ops=[replace(op, **fields) if op.name == name else op for op in graph.ops])


def test_no_event_leaves_a_streamless_op():
    assert check_plan(FORK, CHIP, plan("xva b"), order="fixed").makespan_ns == 10_000
    assert "would drop" in check_plan(FORK, CHIP, plan("xva b", "vb"), order="fixed").reason


@pytest.mark.parametrize(
    "graph",
    [
        changed(FORK, "v", streamless=False),
        changed(FORK, "x", streamless=False),
        changed(FORK, "v", duration_ns=1),
        changed(FORK, "v", collective=True),
    ],
)
def test_any_other_op_keeps_its_event(graph):
    assert not check_plan(graph, CHIP, plan("xva b"))
    assert check_plan(graph, CHIP, plan("xva b", "vb"), order="fixed").makespan_ns >= 14_000
    assert graph.digest != FORK.digest


def random_case(seed):
    rng = random.Random(seed)
    ops = [Op("x", 0, streamless=True), Op("y", 0, streamless=True)]
    ops += [Op(name, rng.randint(1, 9) * 1000, {"aic": rng.choice([1, 1, 2])}) for name in "abc"]
    rng.shuffle(ops)
    pairs = ["xa", "xb", "xc", *(pair for pair in ("xy", "ya", "yc", "ay", "ac", "bc") if rng.random() < 0.3)]
    return Graph(ops, [Edge(*pair, 8) for pair in pairs if pair != "ay" or "ya" not in pairs])


@pytest.mark.parametrize("order", ["fixed", "free"])
@pytest.mark.parametrize("seed", range(6))
def test_planners_and_bounds_agree_with_brute_force(seed, order):
    graph = random_case(seed)
    best = best_makespan_ns(graph, CHIP, 2, "queue", order=order)
    for method in ("auto", "search", "cpsat"):
        options = {"order": order, "capacity": "queue", "method": method, "work_limit": 5, "workers": 1}
        result = streamplan.solve(graph, hardware=CHIP, streams=2, **options).result
        assert result.lower_bound_ns <= best <= result.makespan_ns
        assert method != "auto" or result.makespan_ns == best


@pytest.mark.parametrize("order", ["fixed", "free"])
def test_between_devices_its_result_still_travels(order):
    pinned = changed(changed(FORK, "x", device=0), "v", device=1)
    linked = replace(CHIP, link=Link(1, 5000))
    solved = streamplan.solve(pinned, hardware=linked, devices=2, streams=2, order=order, work_limit=5, workers=1)
    assert solved.transfers and solved.result.makespan_ns >= max(15_000, solved.result.lower_bound_ns)


def test_a_plan_that_lists_it_after_its_readers_can_be_explained_and_exported(tmp_path):
    graph, late = random_case(0), plan("abcxy")
    assert check_plan(graph, CHIP, late, with_usage=True).usage[0].peak_activation_bytes >= 0
    assert streamplan.explain(graph, late, hardware=CHIP)
    assert streamplan.export(graph, late, "launch-list", tmp_path / "list.json", hardware=CHIP).files
