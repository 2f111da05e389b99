"""Ops that slow each other down, and that start on part of their demand."""

import random
from dataclasses import replace

import pytest
from hand_plans import graph, op, plan
from random_plans import random_case

from streamplan.formats.graph_json import graph_from_json
from streamplan.formats.hardware_json import hardware_from_json, hardware_to_json
from streamplan.formats.plan_json import plan_from_json
from streamplan.models.checker import check_plan
from streamplan.models.errors import InputError, InvalidPlanError
from streamplan.models.execution import Execution
from streamplan.models.hardware import Hardware, Link
from streamplan.models.overlap import Overlapping
from streamplan.models.placement import Placement
from streamplan.models.simulator import replay

SLOW = Hardware(resources={"aic": 4}, overlap_slowdown=0.5, link=Link(1, latency_ns=30))
SHARED = Hardware(resources={"aic": 4}, shared_pools=["aic"])


def finishes(ops, hardware, a_plan):
    return list(check_plan(graph(ops), hardware, a_plan).timeline.finish_ns)


def test_ops_are_slowed_only_while_they_overlap():
    ops = [op("a", 100), op("b", 60), op("c", 20)]
    assert finishes(ops, SLOW, plan("a b c")) == [40 + 60 + 40, 40 + 60, 40]
    assert finishes(ops, SLOW, plan("abc")) == [100, 160, 180]


def test_other_devices_launches_and_transfers_keep_real_time():
    ops = graph([op("a", 100), op("b", 100), op("c", 15), op("d", 10)], "cd")
    times = check_plan(ops, SLOW, plan("a b d | c", sends=[(1, 0, "cd")])).timeline
    assert (times.finish_ns[2], times.start_ns[3], times.finish_ns[3], times.finish_ns[0]) == (15, 45, 65, 155)
    launched = [op("a", 100, launch_ns=0), op("b", 100, launch_ns=0), op("c", 10, launch_ns=45)]
    assert finishes(launched, SLOW, plan("a b c")) == [155, 155, 65]


def test_an_op_starts_on_the_free_cores_and_takes_the_rest_when_they_come_free():
    ops = [op("a", 40, 1), op("b", 120, 4)]
    assert finishes(ops, SHARED, plan("a b")) == [40, 130]
    assert check_plan(graph(ops), SHARED, plan("a b")).queued_ns == 10
    assert finishes(ops, replace(SHARED, overlap_slowdown=0.5), plan("a b")) == [40, 130]


def test_an_op_waits_while_no_core_is_free_and_a_running_op_is_served_first():
    ops = [op("a", 40, 2), op("b", 100, 4), op("c", 10, 1)]
    assert finishes(ops, SHARED, plan("a b c")) == [40, 120, 130]


def test_a_short_start_breaks_the_promise_of_windows():
    verdict = check_plan(graph([op("a", 40, 1), op("b", 100, 4)]), SHARED, plan("a b"), capacity="windows")
    assert '"a", "b" demand 5 of 4' in verdict.reason


def executions(count):
    for seed in range(count):
        ops, hardware, a_plan, _ = random_case(seed, broken=False)
        rng = random.Random(seed)
        hardware = replace(
            hardware_from_json(hardware, "chip"), kernel_gap_ns=rng.choice([0, 700]), launch_ns=rng.choice([0, 0, 900])
        )
        ops = graph_from_json(ops, "graph")
        ops = replace(ops, ops=[replace(one, sync=bool(hardware.launch_ns) and rng.random() < 0.2) for one in ops.ops])
        yield rng, ops, hardware, plan_from_json(a_plan, "plan")


def test_both_loops_give_the_same_times():
    compared = 0
    for rng, ops, hardware, a_plan in executions(500):
        if not a_plan.transfers and not hardware.launch_ns:
            hardware = replace(hardware, overlap_slowdown=rng.choice([0, 0.16, 0.333, 1]))
        try:
            execution = Execution(Placement(ops, hardware, a_plan))
        except InvalidPlanError:
            continue
        if all(execution.duration_ns[execution.op_count :]):
            times, quick = Overlapping(execution, None).run(), replay(execution)
            assert times[:3] == (quick.ready_ns, quick.start_ns, quick.finish_ns)
            compared += 1
    assert compared > 250


def test_sharing_a_pool_neither_makes_nor_loses_work():
    for seed in range(200):
        rng = random.Random(seed)
        ops = [op(name, rng.randint(1, 50) * 1000, rng.randint(1, 4)) for name in "abcd"]
        ops.append(op("e", 1_000_000, 4))
        work = sum(one.duration_ns * one.demand["aic"] for one in ops)
        assert 0 <= max(finishes(ops, SHARED, plan("a b c d e"))) - work / 4 < 10


def test_a_file_keeps_the_fields_and_bad_ones_are_named():
    hardware = replace(SHARED, overlap_slowdown=0.16)
    assert hardware_from_json(hardware_to_json(hardware), "file") == hardware
    for field, value in (("overlap_slowdown", 1.16), ("overlap_slowdown", float("nan")), ("shared_pools", ["sm"])):
        with pytest.raises(InputError, match=field):
            hardware_from_json({field: value}, "file")
