import _thread
from dataclasses import replace

import pytest
from brute_force import best_makespan_ns, implied_events
from random_graphs import chain, fork_join, random_case, spec_example

import streamplan
from streamplan import Graph, Hardware, InputError, NoPlanError, Op
from streamplan.heuristics.structure.schedule import Proposal, Schedule


def solve(graph, hardware, **options):
    return streamplan.solve(graph, hardware, **{"work_limit": 100, "workers": 1} | options)


@pytest.mark.parametrize("method", ["auto", "greedy", "search", "cpsat"])
def test_the_documented_example_takes_15_9_us(method):
    result = solve(*spec_example(), method=method).result
    assert (result.makespan_ns, result.single_stream_ns, result.streams, result.events) == (15_900, 18_500, 2, 1)


@pytest.mark.parametrize("method", ["auto", "greedy", "search", "cpsat"])
@pytest.mark.parametrize("capacity", ["windows", "strict", "queue"])
def test_a_result_says_what_the_checker_says(method, capacity):
    for seed in range(4):
        graph, hardware = random_case(seed, 14, labels=0.15 * (seed % 2))
        plan = solve(graph, hardware, method=method, capacity=capacity, streams="2-4")
        result, verdict = plan.result, streamplan.check(graph, plan)
        assert (verdict.makespan_ns, verdict.streams, verdict.events) == (
            result.makespan_ns,
            result.streams,
            result.events,
        )
        assert not implied_events(plan)
        makespans = [row.makespan_ns for row in result.sweep]
        assert makespans == sorted(makespans, reverse=True)
        for row in result.sweep:
            assert row.lower_bound_ns <= row.makespan_ns
            assert row.streams_used <= row.streams
            assert (row.status == "optimal") == (row.lower_bound_ns == row.makespan_ns)
        assert seed % 2 or result.makespan_ns <= result.single_stream_ns


def test_brute_force_lies_between_each_rows_bound_and_its_plan():
    for seed in range(25):
        graph, hardware = random_case(100 + seed, 3 + seed % 3)
        for row in solve(graph, hardware, streams="1-3").result.sweep:
            assert row.lower_bound_ns <= best_makespan_ns(graph, hardware, row.streams) <= row.makespan_ns


@pytest.mark.parametrize(
    "graph", [chain(5), Graph([]), Graph([Op("a", 0), Op("b", 0)])], ids=["chain", "empty", "zeros"]
)
def test_one_stream_is_optimal_where_nothing_can_overlap(graph):
    result = solve(graph, "ascend-910b").result
    assert (result.streams, result.status) == (1, "optimal")
    assert result.reason


def test_a_single_cap_means_at_most_that_many():
    result = solve(fork_join(6), Hardware("dear streams", stream_overhead_ns=6000), streams=6).result
    assert [(row.streams, row.streams_used, row.makespan_ns) for row in result.sweep] == [(6, 2, 23_000)]


def test_ties_go_to_fewer_streams():
    assert solve(Graph([Op("long", 9000), Op("a", 1000), Op("b", 1000)]), Hardware()).result.streams == 2


def test_labels_are_honoured_even_when_one_stream_is_faster():
    graph = Graph([replace(op, stream=at % 2) for at, op in enumerate(chain(3).ops)], chain(3).edges)
    result = solve(graph, Hardware("h", {}, 100, 100)).result
    assert (result.makespan_ns, result.single_stream_ns) == (3400, 3000)
    assert [row.status for row in result.sweep[:2]] == ["infeasible", "optimal"]
    with pytest.raises(NoPlanError, match="need 2 streams; allow them with --streams 2") as refusal:
        solve(graph, Hardware(), streams=1)
    assert refusal.value.result.status == "infeasible"


def test_the_hardwares_limits_cap_the_sweep():
    result = solve(fork_join(6), Hardware(max_streams=3)).result
    assert (result.streams, result.makespan_ns, result.status) == (3, 12_000, "optimal")
    assert solve(fork_join(6), Hardware(max_events=0)).result.streams == 1
    with pytest.raises(NoPlanError, match="3 B more than a device holds"):
        solve(Graph([Op("a", 1, weight_bytes=13)]), Hardware(memory_bytes=10))


@pytest.mark.filterwarnings("ignore:a plan of search was turned down")
@pytest.mark.parametrize("capacity", ["windows", "strict", "queue"])
def test_a_tight_max_events_is_kept_or_refused(capacity):
    for seed in range(24):
        graph, hardware = random_case(seed, 4 + seed, labels=0.2 * (seed % 2))
        try:
            plan = solve(
                graph,
                replace(hardware, max_events=seed % 3),
                method="search",
                capacity=capacity,
                streams=3,
                work_limit=20,
            )
        except NoPlanError:
            assert seed % 2, "without labels, one stream needs no event"
        else:
            assert streamplan.check(graph, plan).events <= seed % 3


def test_a_small_graph_may_have_a_hundred_streams():
    assert solve(Graph([Op(str(at), 1000) for at in range(100)]), Hardware(), streams=100).result.makespan_ns == 1000


def test_a_work_limit_repeats_on_any_number_of_workers_and_a_seed_changes_the_search():
    case = random_case(1, 70)
    first, second, other = (solve(*case, workers=workers, seed=seed) for workers, seed in ((1, 3), (2, 3), (1, 4)))
    assert (first.streams, first.events, first.result) == (second.streams, second.events, second.result)
    assert first.streams != other.streams


def test_the_smallest_limit_still_gives_a_plan():
    graph, hardware = random_case(2, 200, labels=0.1)
    assert streamplan.check(graph, solve(graph, hardware, work_limit=1))
    assert streamplan.check(graph, solve(graph, hardware, work_limit=None, time_limit_s=1e-6))


def test_ctrl_c_hands_over_the_best_plan_so_far():
    graph, hardware = random_case(3, 300)

    def press_ctrl_c(now):
        if now.best_ns is not None and now.best_ns < sum(op.duration_ns for op in graph.ops):
            _thread.interrupt_main()

    with pytest.raises(streamplan.Interrupted) as interruption:
        solve(graph, hardware, work_limit=10**9, progress=press_ctrl_c)
    plan = interruption.value.plan
    assert plan.result.interrupted
    assert streamplan.check(graph, plan).makespan_ns == plan.result.makespan_ns < plan.result.single_stream_ns


def test_a_planners_word_is_not_taken(monkeypatch):
    """It offers a plan without its events, and a bound that one stream beats."""

    def cheat(problem, cap, start, budget):
        return Proposal(Schedule(range(4), [0, 0, 1, 0], [0] * 4, ()), bound_ns=10**9)

    monkeypatch.setattr("streamplan.heuristics.streams.greedy.plan", cheat)
    with pytest.warns(streamplan.StreamplanWarning, match="a plan of greedy was turned down, because the edge"):
        result = solve(fork_join(2), Hardware(), method="greedy").result
    assert (result.makespan_ns, result.lower_bound_ns, result.status) == (12_000, 7000, "feasible")


def test_the_api_prints_nothing(capfd):
    solve(*random_case(0, 10))
    assert capfd.readouterr() == ("", "")


def test_an_unknown_method_gets_a_suggestion():
    with pytest.raises(InputError, match='did you mean "cpsat"'):
        solve(*spec_example(), method="cp-sat")
