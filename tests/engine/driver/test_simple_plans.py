"""Among nearly equal plans on several devices, a solve returns contiguous stages and fewer transfers."""

import random

from streamplan import Edge, Graph, Hardware, Link, Op, solve
from streamplan.heuristics.mapping.streams import flows_one_way

HARDWARE = Hardware(link=Link(1000))
OPTIONS = {"hardware": HARDWARE, "objective": "throughput", "work_limit": 300}


def chain(durations_ns):
    ops = [Op(str(at), duration_ns) for at, duration_ns in enumerate(durations_ns)]
    return Graph(ops, [Edge(str(at), str(at + 1), 1000) for at in range(len(ops) - 1)])


def test_stages_win_over_a_scattered_plan_that_is_barely_faster():
    rng = random.Random(0)
    graph = chain([rng.randint(500, 1500) for _ in range(300)])
    plan = solve(graph, devices="1-4", **OPTIONS)
    result, periods = plan.result, [row.period_ns for row in plan.result.sweep]
    assert (flows_one_way(plan), len(plan.transfers), result.status) == (True, 3, "feasible")
    assert result.lower_bound_ns < result.period_ns <= 1.02 * result.lower_bound_ns
    assert periods == sorted(periods, reverse=True)
    assert periods[-1] == result.period_ns


def test_a_real_gain_is_not_given_up_for_stages():
    graph = chain([100] * 40 + [9000] + [100] * 40)
    plan = solve(graph, devices=2, **OPTIONS)
    assert (plan.result.period_ns, flows_one_way(plan)) == (9000, False)
