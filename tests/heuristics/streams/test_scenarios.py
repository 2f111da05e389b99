import random
from dataclasses import replace

import numpy as np
import pytest
from random_graphs import fork_join, random_case, some_rules, with_rules

from streamplan import Hardware, Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams import search
from streamplan.heuristics.streams.scenarios.samples import Scenarios
from streamplan.heuristics.streams.scenarios.search import improve
from streamplan.heuristics.streams.scenarios.windows import without_queueing
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import one_stream
from streamplan.models.checker import check_plan

RULES = [{"capacity": "windows"}, {"capacity": "strict"}, {"capacity": "queue"}, {"order": "fixed"}]


def rescaled(graph, factor_of):
    def scaled(item, name):
        return replace(item, duration_ns=item.duration_ns and max(1, round(item.duration_ns * factor_of[name])))

    ops = [replace(scaled(op, op.name), modes=[scaled(mode, op.name) for mode in op.modes]) for op in graph.ops]
    return replace(graph, ops=ops)


def scattered(problem, rng):
    stream = [rng.randrange(4) for _ in range(problem.size)]
    return with_data_events(problem, range(problem.size), stream, [rng.randrange(len(row)) for row in problem.modes])


def test_the_factors_have_mean_one_and_the_deviation_asked_for():
    problem = Problem.of(fork_join(50), Hardware(), Request())
    factors = Scenarios.noisy(problem, 0.2).factors(np.random.default_rng(0), 1001)
    assert factors.shape == (1001, 52)
    assert (factors.mean(), factors.std()) == (pytest.approx(1, abs=0.002), pytest.approx(0.2, rel=0.02))


@pytest.mark.parametrize("seed", range(30))
def test_a_scenarios_makespan_is_the_simulators_on_a_graph_with_those_durations(seed):
    graph, hardware = with_rules(*random_case(seed, 20), {"gap", "slowdown", "sharing"} & {*some_rules(seed)}, seed)
    problem = Problem.of(graph, hardware, Request(capacity="queue"))
    scenarios, schedule = Scenarios.noisy(problem, 0.3), scattered(problem, random.Random(seed))
    factors, plan = scenarios.factors(np.random.default_rng(seed), 3), schedule.to_plan(problem)
    graphs = (rescaled(graph, dict(zip(problem.names, row.tolist(), strict=True))) for row in factors)
    simulated = [check_plan(one, hardware, plan).makespan_ns for one in graphs]
    assert scenarios.mean_ns(schedule, factors) == pytest.approx(sum(simulated) / 3)


@pytest.mark.parametrize("seed", range(30))
def test_added_events_keep_ops_from_queueing_in_every_bucket(seed):
    (graph, hardware), rng = with_rules(*random_case(seed, 25), some_rules(seed), seed), random.Random(seed)
    graphs = [rescaled(graph, {op.name: rng.uniform(0.2, 5) for op in graph.ops}) for _ in range(3)]
    hardware = replace(hardware, overlap_slowdown=0)
    buckets = [Problem.of(one, hardware, Request()) for one in graphs]
    plan = without_queueing(buckets, scattered(buckets[0], rng)).to_plan(buckets[0])
    assert [check_plan(one, hardware, plan, capacity="windows").reason for one in graphs] == [None] * 3


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("seed", range(8))
def test_the_annealers_keep_the_request_without_the_checkers_help(seed, rules):
    graph, hardware = random_case(seed, 12 + 6 * seed, labels=0.1 * (seed % 2))
    problem, request = Problem.of(graph, hardware, Request(**rules)), Request(**rules)
    start, shown = search.plan(problem, 4, None, Budget(work=1)).schedule, []

    def accepts(schedule):
        shown.append(schedule)
        return True

    best = improve(Scenarios.noisy(problem, 0.2), 4, start, Budget(work=40, seed=seed), accepts)
    assert best is (shown[-1] if shown else start)
    for schedule in shown:
        verdict = check_plan(graph, hardware, schedule.to_plan(problem), capacity=request.capacity, order=request.order)
        assert (verdict.reason, verdict.streams <= 4) == (None, True)


@pytest.mark.parametrize("rules", RULES)
def test_the_annealers_find_the_branches_and_give_up_those_that_only_pay_without_noise(rules):
    """Two 10 us ops side by side end 1.7 us later under 30% noise. That eats the gain of dear events, not of cheap."""
    for latency_ns, streams in ((1000, 2), (9500, 1)):
        problem = Problem.of(fork_join(2, 10_000, blocks=3), Hardware("h", {}, latency_ns, 0), Request(**rules))
        fastest = search.plan(problem, 2, None, Budget(work=20)).schedule
        start = one_stream(problem) if streams == 2 else fastest
        best = improve(Scenarios.noisy(problem, 0.3), 2, start, Budget(work=60), lambda _: True)
        assert (fastest.stream_count, best.stream_count) == (2, streams)


def test_a_schedule_that_is_turned_down_is_not_returned():
    problem = Problem.of(fork_join(3), Hardware(), Request())
    start = one_stream(problem)
    assert improve(Scenarios.noisy(problem, 0.1), 3, start, Budget(work=20), lambda _: False) is start
