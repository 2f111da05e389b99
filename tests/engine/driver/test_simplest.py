"""A default plan has no part that gains nothing, and `within` gives up time for the simplest plan."""

import json
from dataclasses import replace
from itertools import combinations

import networkx as nx
import pytest
from batches import EXAMPLES, rows
from brute_force import best_makespan_ns, best_scores, implied_events
from random_graphs import fork_join, random_case, some_rules, with_rules
from random_requests import random_request

import streamplan
from streamplan import Edge, Event, Graph, Hardware, Mode, Op, Request, Stream
from streamplan.driver import solve as driver
from streamplan.models.checker import check_plan

pytestmark = pytest.mark.filterwarnings("ignore::streamplan.StreamplanWarning")

CAPACITIES = "windows", "windows", "strict", "queue"
QUICK = {"method": "search", "workers": 1, "noise": 0}


def verdict_of(graph, plan):
    request = plan.request
    rules = {"capacity": request.capacity, "order": request.order, "objective": request.objective}
    return check_plan(graph, plan.hardware, plan, **rules)


def without_one_part(graph, plan):
    """The plan without one event, without one core limit, or with two streams joined in the order of their starts."""
    for event in plan.events:
        yield replace(plan, events=[other for other in plan.events if other != event])
    for name in plan.core_limits:
        yield replace(plan, core_limits={other: limit for other, limit in plan.core_limits.items() if other != name})
    if plan.request.order == "fixed" or plan.result.devices > 1 or not all(op.duration_ns for op in graph.ops):
        return
    start = dict(zip((op.name for op in graph.ops), verdict_of(graph, plan).timeline.start_ns, strict=True))
    for one, other in combinations(plan.streams, 2):
        if {start[op] for op in one.ops}.isdisjoint(start[op] for op in other.ops):
            joined = Stream(sorted(one.ops + other.ops, key=start.get), one.device)
            streams = [joined if stream is one else stream for stream in plan.streams if stream is not other]
            order = nx.DiGraph([(event.record, event.wait) for event in plan.events])
            for stream in streams:
                nx.add_path(order, stream.ops)
            home = {op: at for at, stream in enumerate(streams) for op in stream.ops}
            events = [Event(a, b) for a, b in nx.transitive_reduction(order).edges if home[a] != home[b]]
            yield replace(plan, streams=streams, events=events)


def useless_parts(graph, plan):
    verdicts = (verdict_of(graph, simpler) for simpler in without_one_part(graph, plan))
    return sum(verdict.valid and verdict.value_ns <= plan.result.value_ns for verdict in verdicts)


def default_plan(seed):
    graph, hardware = random_case(seed, 20 + seed, free_events=seed % 3 == 0, modes=0.7, zeros=0.1 * (seed % 5 == 0))
    if seed % 4 == 1:
        graph, hardware = with_rules(graph, hardware, some_rules(seed), seed)
    return graph, streamplan.solve(graph, hardware, capacity=CAPACITIES[seed % 4], streams=5, work_limit=8, **QUICK)


@pytest.mark.parametrize("seed", range(24))
def test_no_default_plan_keeps_an_event_a_stream_or_a_limit_that_gains_nothing(seed):
    graph, plan = default_plan(seed)
    assert useless_parts(graph, plan) == 0 and not implied_events(plan)


def test_without_pruning_some_plans_do(monkeypatch):
    monkeypatch.setattr(driver, "prune", lambda *_: None)
    assert any(useless_parts(*default_plan(seed)) for seed in range(24))


@pytest.mark.parametrize("seed", range(16))
def test_under_any_request_the_plans_are_pruned_and_within_keeps_its_promise(seed):
    graph, hardware, options = random_request(seed)
    options |= {"work_limit": 5, **QUICK}
    try:
        best = streamplan.solve(graph, hardware, **options)
    except streamplan.NoPlanError:
        return
    plan = streamplan.solve(graph, hardware, within="5%", **options)
    result, fastest = plan.result, plan.result.trade_off[0]
    assert useless_parts(graph, best) == 0
    assert verdict_of(graph, plan).value_ns == result.value_ns <= 1.05 * fastest.value_ns
    assert (result.status == "optimal") == (result.value_ns == result.lower_bound_ns)
    assert (result.devices, result.streams, result.events) <= (fastest.devices, fastest.streams, fastest.events)
    assert not implied_events(plan) or plan.request.order == "fixed" or result.devices > 1


def test_an_event_that_a_capacity_window_needs_stays():
    ops = [Op("a", 4000, {"aic": 4}, stream="x"), Op("b", 4000, {"aic": 4}, stream="y")]
    hardware = Hardware("chip", {"aic": 4}, 100, 100)
    assert streamplan.solve(Graph(ops), hardware, work_limit=5, within="50%", **QUICK).result.events == 1


@pytest.mark.parametrize("seed", range(8))
def test_on_small_graphs_brute_force_finds_no_fewer_streams_or_events(seed):
    graph, hardware = random_case(seed, 5, density=0.35, zeros=0)
    result = streamplan.solve(graph, hardware, streams="1-3", work_limit=30, within=0.2, **QUICK).result
    limit_ns = result.trade_off[0].value_ns * 6 // 5
    assert result.streams == 1 or best_makespan_ns(graph, hardware, result.streams - 1) > limit_ns
    fewer = best_scores(graph, hardware, result.streams, accepts=lambda _, verdict: verdict.events < result.events)
    assert all(makespan_ns > limit_ns for makespan_ns, _ in fewer)


def test_the_slack_goes_to_as_many_equal_blocks_as_it_pays_for():
    """Each block is 1 us quicker on two streams, for two events."""
    graph, hardware = fork_join(2, 3000, blocks=10), Hardware("chip", {}, 0, 1000)
    result = streamplan.solve(graph, hardware, streams=2, work_limit=30, within="5%", **QUICK).result
    assert (result.trade_off[0].value_ns, result.trade_off[0].events) == (61_000, 20)
    assert (result.makespan_ns, result.events) == (64_000, 14)


@pytest.mark.parametrize("options", [{"order": "fixed"}, {"capacity": "strict"}])
def test_events_are_spared_under_fixed_order_and_strict_capacity_too(options):
    graph, hardware = fork_join(2, 3000, blocks=10), Hardware("chip", {}, 1000, 0)
    result = streamplan.solve(graph, hardware, streams=2, work_limit=60, within="5%", **QUICK, **options).result
    assert result.events < result.trade_off[0].events


def test_a_limit_that_gains_too_little_goes():
    ops = [Op(name, 10_000, {"aic": 4}, [Mode(19_900, {"aic": 2})]) for name in "ab"]
    graph, hardware = Graph(ops), Hardware("chip", {"aic": 4})
    assert len(streamplan.solve(graph, hardware, work_limit=20, **QUICK).core_limits) == 2
    plan = streamplan.solve(graph, hardware, work_limit=20, within="1%", **QUICK)
    assert (plan.result.streams, dict(plan.core_limits), plan.result.status) == (1, {}, "feasible")
    assert plan.result.reason == "it is within 1% of the best"


def test_one_wait_serves_many_small_inputs():
    """Each step of a chain reads a small op's result. Those can all be done on a side stream before the first."""
    ops = [Op("first", 20_000), *(Op(f"{kind}{at}", ns) for at in range(8) for kind, ns in (("s", 2000), ("m", 5000)))]
    chain = ["first", *(f"m{at}" for at in range(8))]
    edges = [*map(Edge, chain, chain[1:]), *(Edge(f"s{at}", f"m{at}") for at in range(8))]
    hardware = Hardware("chip", {}, 100, 0)
    result = streamplan.solve(Graph(ops, edges), hardware, work_limit=5, within=0, **QUICK).result
    assert (result.makespan_ns, result.streams, result.events) == (60_000, 2, 1)


@pytest.mark.parametrize(("given", "share"), [("1%", 0.01), (" 0.7 % ", 0.007), (0.01, 0.01), (".5", 0.5), (0, 0)])
def test_a_share_or_a_percentage_is_read(given, share):
    assert Request(within=given).within == share


@pytest.mark.parametrize("given", [1, "5", "100%", -0.1, "-1%", float("nan"), "one", "", True])
def test_anything_else_is_refused(given):
    with pytest.raises(streamplan.InputError, match="such as 1%"):
        Request(within=given)


def test_a_baseline_keeps_its_own_plan():
    own = streamplan.solve(EXAMPLES / "towers.json", method="heft", work_limit=5)
    with pytest.warns(streamplan.StreamplanWarning, match="--within does not apply"):
        assert streamplan.solve(EXAMPLES / "towers.json", method="heft", work_limit=5, within="90%") == own


def test_the_command_shows_the_trade_off_and_the_plan_keeps_it(cli, tmp_path):
    flags = "--method", "search", "--work-limit", 10, "--within", "20%"
    shown = cli("solve", EXAMPLES / "towers.json", *flags, "-o", "plan.json")
    assert "chosen" in shown.stdout and "slower than the fastest found" in shown.stdout
    plan, stored = streamplan.load_plan("plan.json"), json.loads((tmp_path / "plan.json").read_text())["result"]
    assert plan.request.within == 0.2
    assert [one.events for one in plan.result.trade_off if one.chosen] == [len(plan.events)]
    assert stored["sweep"][-1]["makespan_us"] == stored["trade_off"][0]["value_us"] < stored["makespan_us"]
    assert "drop one of them" in cli("solve", EXAMPLES / "towers.json", *flags, "--robust").stderr


def test_a_batch_crosses_shares(tmp_path):
    (tmp_path / "all.toml").write_text(f"models = ['{EXAMPLES / 'towers.json'}']\nwithin = [0, '90%']\n")
    streamplan.batch(tmp_path / "all.toml", tmp_path / "out", method="greedy", work_limit=5, jobs=1)
    exact, loose = rows(tmp_path / "out")
    assert int(loose["streams"]) < int(exact["streams"])
